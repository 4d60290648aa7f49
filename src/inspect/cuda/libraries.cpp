#include "inspect/cuda/libraries.h"

#include <filesystem>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/cuda/gpu_calls.h"
#include "preload/recorder/functions.h"

namespace mpiwhy {
namespace {

// "550.54.15" of libcuda.so.550.54.15.
std::optional<std::string> version_in_name(std::string_view path) {
  constexpr std::string_view kMarker = ".so.";
  const std::string_view name = base_name(path);
  const std::size_t at = name.find(kMarker);
  if (at == std::string_view::npos) return std::nullopt;
  return std::string(name.substr(at + kMarker.size()));
}

// A static runtime's symbols may be stripped, but not its error texts. Few other libraries import
// mkfifo, which spares us a search through every library's constants.
bool has_static_runtime(const LoadedModule& module) {
  if (module.image == nullptr || is_cuda_driver(module.path)) return false;
  struct StaticRuntime {
    bool is_there;
  };
  const auto search = [&] {
    return StaticRuntime{module.image->dynamic().imports([](auto name) {
      return name == "mkfifo";
    }) && module.image->find_string("cudaErrorInsufficientDriver")};
  };
  return module.image->facts<StaticRuntime>(search).is_there;
}

}  // namespace

const LoadedModule* find_driver(const Process& process) {
  return find_first(process.modules(), [](const LoadedModule& each) {
    return is_cuda_driver(each.soname()) || is_cuda_driver(each.path);
  });
}

void describe_driver(const Process& process, const LoadedModule& driver, CudaState& state) {
  state.driver = driver.path;
  state.driver_version = version_in_name(driver.path);
  if (state.driver_version == "1") state.driver_version.reset();  // That is only the soname's.

  const auto result_of = [&](std::string_view name) {
    const auto function = driver.exported(name);
    return function ? constant_result(process.architecture(), process.constant_bytes(*function))
                    : std::nullopt;
  };
  // Older stubs return other numbers, but the same number from every function.
  const auto result = result_of("cuInit");
  if (result == records::kStubLibrary) {
    state.stub_because = "its cuInit does nothing but return 34, CUDA_ERROR_STUB_LIBRARY";
  } else if (result.value_or(0) != 0 && result == result_of("cuDriverGetVersion")) {
    state.stub_because =
        fmt::format("its cuInit and cuDriverGetVersion do nothing but return {}", *result);
  }
}

void look_for_stub_on_path(const Environment& environment, CudaState& state) {
  const std::string folders = variable(environment, "LD_LIBRARY_PATH").value_or("");
  for (const std::string_view folder : split(folders, ":")) {
    std::error_code error;
    const std::string path =
        std::filesystem::canonical(fmt::format("{}/libcuda.so.1", folder), error);
    if (error || !folder.starts_with('/')) continue;
    try {
      const auto file = ElfFile::open(path);
      const auto init = DynamicTable(*file).find("cuInit");
      if (!init ||
          constant_result(*file->head().architecture, file->at(*init)) != records::kStubLibrary)
        return;
    } catch (const Error&) {
      continue;  // The loader skips such a file too.
    }
    state.driver = path;
    state.stub_is_seen = false;
    state.stub_because =
        "it is not loaded now, but it is the first on LD_LIBRARY_PATH, and a runtime unloads it";
    return;
  }
}

std::vector<CudaRuntime> find_cuda_runtimes(const Process& process) {
  std::vector<CudaRuntime> runtimes;
  for (const LoadedModule& module : process.modules()) {
    if (is_cuda_runtime(module.path)) {
      runtimes.push_back({module.path, version_in_name(module.path)});
    } else if (has_static_runtime(module)) {
      runtimes.push_back({module.path, std::nullopt, true});
    }
  }
  return runtimes;
}

}  // namespace mpiwhy
