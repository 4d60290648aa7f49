// The few functions of libc that the compiler and string_view call in the audit library. The
// volatile pointers keep the compiler from turning each loop into a call of itself.
#include <cstddef>

using Byte = volatile unsigned char;

extern "C" {

void* memcpy(void* to, const void* from, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i)
    static_cast<Byte*>(to)[i] = static_cast<const Byte*>(from)[i];
  return to;
}

void* memset(void* to, int value, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) static_cast<Byte*>(to)[i] = value;
  return to;
}

int memcmp(const void* first, const void* second, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) {
    const int difference = static_cast<const Byte*>(first)[i] - static_cast<const Byte*>(second)[i];
    if (difference != 0) return difference;
  }
  return 0;
}

int bcmp(const void* first, const void* second, std::size_t size) {
  return memcmp(first, second, size);
}

const void* memchr(const void* bytes, int value, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) {
    if (static_cast<const Byte*>(bytes)[i] == static_cast<unsigned char>(value))
      return static_cast<const char*>(bytes) + i;
  }
  return nullptr;
}

std::size_t strlen(const char* text) {
  std::size_t size = 0;
  while (reinterpret_cast<const Byte*>(text)[size] != 0) ++size;
  return size;
}

int strncmp(const char* first, const char* second, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) {
    const int difference = memcmp(first + i, second + i, 1);
    if (difference != 0 || first[i] == '\0') return difference;
  }
  return 0;
}
}
