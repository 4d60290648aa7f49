// Looks symbols up in the loaded modules' own tables. dlsym would reset the program's dlerror, may
// allocate, and does not see a library that was opened with RTLD_LOCAL.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace mpiwhy::recorder {

struct Place {
  bool found = false;
  std::uint64_t bias = 0;
  const char* path = "";
  std::size_t position = 0;  // in the order of loading
  bool was_opened_later = false;
};

Place place_of(const void* address);
bool is_own(const void* address);
void note_modules_at_start();

// The loader's list of modules, and its length when our constructor ran.
struct StartList {
  const link_map* first = nullptr;
  std::size_t length = 0;
};
StartList list_at_start();

// False under musl, where our libraries must load, and then do nothing.
bool has_glibc();

// The first definition in a module that was loaded after the recorder; null if there is none. Of
// those that dlopen has loaded, the driver goes before any other that has its names.
void* find_next(std::string_view name);

// The first definition in the order of loading; null if there is none.
void* find_first(std::string_view name);

// The definition in each module that has one, as far as there is room.
std::span<void*> find_all(std::string_view name, std::span<void*> room);

// Whether the module that holds the address has a slot for that symbol.
bool has_slot_for(const void* address, std::string_view name);

// Changes that module's symbol table, so that the loader finds `value` under the name from now on.
bool redefine(const void* address, std::string_view name, void* value);

// Gives each pointer that the loader has bound to a function the value that redirect() makes of it.
void redirect_pointers(void* (*redirect)(void* value));

// The definition in the module that holds the address.
void* find_beside(const void* address, std::string_view name);

// The same for the library that starts with this header. It takes no lock.
void* find_in_image(const Elf64_Ehdr& header, std::string_view name);

// Writes to a pointer in a module, even if the loader has made it read-only.
void replace_pointer(void*& pointer, void* value);

// Gives each PLT slot with a wanted name the value that redirect() makes of its destination. With a
// `path`, it looks only at modules whose path holds that text, and only at slots that are bound and
// writable, since the loader may be at work.
void redirect_calls(std::string_view path, bool (*is_wanted)(std::string_view name),
                    void* (*redirect)(std::string_view name, void* destination));

// A weak reference that only the recorder has satisfied becomes null, as it would be without it.
void clear_weak_references();

}  // namespace mpiwhy::recorder
