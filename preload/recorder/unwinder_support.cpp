// What libgcc's unwinder takes from a new glibc. These private ones let the recorder load on 2.17.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <span>

#if __GLIBC_PREREQ(2, 35)

// NOLINTBEGIN(bugprone-reserved-identifier,performance-no-int-to-ptr): the names are glibc's
extern "C" {

// The unwinder wants only the address of the table.
int _dl_find_object(void* address, dl_find_object* result) noexcept {
  *result = {.dlfo_map_start = address};
  const auto visit = [](dl_phdr_info* module, std::size_t /*size*/, void* data) {
    auto& found = *static_cast<dl_find_object*>(data);
    const auto offset = reinterpret_cast<Elf64_Addr>(found.dlfo_map_start) - module->dlpi_addr;
    int holds = 0;
    found.dlfo_eh_frame = nullptr;
    for (const Elf64_Phdr& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) holds = 1;
      if (segment.p_type == PT_GNU_EH_FRAME)
        found.dlfo_eh_frame = reinterpret_cast<void*>(module->dlpi_addr + segment.p_vaddr);
    }
    return holds;
  };
  return dl_iterate_phdr(visit, result) != 0 ? 0 : -1;
}

// Its one use fills a table with constants, which two threads may do at once.
int pthread_once(pthread_once_t* control, void (*routine)()) {
  if (__atomic_load_n(control, __ATOMIC_ACQUIRE) != 0) return 0;
  routine();
  __atomic_store_n(control, 1, __ATOMIC_RELEASE);
  return 0;
}

// It is never called: that it exists means that there may be threads.
int __pthread_key_create() { return -1; }
}
// NOLINTEND(bugprone-reserved-identifier,performance-no-int-to-ptr)

asm(".hidden _dl_find_object, pthread_once, __pthread_key_create");

#endif
