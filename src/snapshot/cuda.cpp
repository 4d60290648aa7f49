#include "snapshot/cuda.h"

#include <array>

#include "base/containers.h"

namespace mpiwhy {
namespace {

// The driver gives a UUID without its prefix, so that of an instance may have the wrong one.
std::string_view digits_of(std::string_view uuid) { return uuid.substr(uuid.find('-') + 1); }

}  // namespace

std::string Gpu::name() const {
  if (uuid) return *uuid;
  if (pci) return "the GPU at " + *pci;
  return minor ? fmt::format("/dev/nvidia{}", *minor) : "an unknown GPU";
}

void Gpu::complete_from(const Gpu& other) {
  if (!uuid || other.is_instance()) uuid = other.uuid;
  if (!pci) pci = other.pci;
  if (!minor) minor = other.minor;
  if (!model) model = other.model;
  if (!total_memory) total_memory = other.total_memory;
  if (!used_memory) used_memory = other.used_memory;
  if (!processes) processes = other.processes;
}

std::optional<bool> is_same_gpu(const Gpu& a, const Gpu& b) {
  if (a.uuid && b.uuid) return digits_of(*a.uuid) == digits_of(*b.uuid);
  if (a.pci && b.pci) return a.pci == b.pci;
  if (a.minor && b.minor) return a.minor == b.minor;
  return std::nullopt;
}

std::string_view name_of(CudaSource source) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"inferred", "queried", "reported", "recorded"});
  return kNames.at(static_cast<std::size_t>(source));
}

bool CudaContext::is_current_on(int tid) const { return current_on && contains(*current_on, tid); }

}  // namespace mpiwhy
