#include "inspect/mpi/fatal_error.h"

#include "base/containers.h"
#include "base/text.h"
#include "inspect/mpi/open_mpi_objects.h"
#include "known/launchers.h"
#include "known/mpi_constants.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxStackForMessage = 1U << 18U;

// The index of the outermost frame whose function starts with one of the words.
std::optional<std::size_t> frame_named(const Process& process, std::span<const UnwoundFrame> frames,
                                       WordList starts) {
  for (std::size_t index = frames.size(); index-- > 0;) {
    const LoadedModule* module = process.module_at(frames[index].site());
    const auto symbol = module != nullptr ? module->symbol_at(frames[index].site()) : std::nullopt;
    if (symbol && any_word(starts, [&](auto each) { return symbol->name.starts_with(each); }))
      return index;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> argument_of_frame(Code& code, std::span<const UnwoundFrame> frames,
                                               std::string_view function, Parameter parameter) {
  const auto index = frame_named(code.process(), frames, function);
  const auto is_any = [](std::string_view /*name*/) { return true; };
  const auto entered = index ? find_entered_call(code, frames, *index, is_any, true) : std::nullopt;
  if (!entered || !entered->name.starts_with(function)) return std::nullopt;
  const auto argument = recover_arguments(code, entered->call, {parameter}).front();
  return argument && argument->exact ? std::optional(argument->value) : std::nullopt;
}

std::optional<MpiError> open_mpi_error(Code& code, const ThreadInMpi& thread) {
  if (!frame_named(code.process(), thread.frames,
                   "ompi_mpi_errors_are_fatal ompi_mpi_errors_abort ompi_mpi_abort"))
    return std::nullopt;
  int number = thread.error_code.value_or(0);
  if (number == 0)
    number = static_cast<int>(
        argument_of_frame(code, thread.frames, "ompi_mpi_abort", {1, true}).value_or(0));
  if (number == 0) {
    const auto place = argument_of_frame(code, thread.frames, "ompi_mpi_errors_are_fatal", {1});
    number = code.process().memory().read<int>(Address(place.value_or(0))).value_or(0);
  }
  return MpiError{.error_class = open_mpi_error_class(number)};
}

// MPICH builds its message in a variable of a frame that is still on the stack.
std::optional<MpiError> mpich_error(Process& process, const ThreadInMpi& thread) {
  const auto frames = thread.site != nullptr ? thread.site->inner_frames() : thread.frames;
  if (!thread.is_ending &&
      !frame_named(process, frames, "MPIR_Err_return_ MPIR_Handle_fatal_error MPID_Abort"))
    return std::nullopt;
  const Address end = frames.back().frame_address.value_or(frames.back().sp());
  std::string stack(std::min(end - frames.front().sp(), kMaxStackForMessage), '\0');
  process.memory().read_some(end - stack.size(), stack);
  // The outermost copy is the whole one.
  const std::size_t start = stack.rfind("Fatal error in ");
  if (start == std::string::npos) return std::nullopt;
  const std::string message(trim(load_string(stack, start)));
  return MpiError{.error_class = mpich_error_class(message), .message = message};
}

}  // namespace

std::optional<MpiError> find_fatal_error(Code& code, const MpiLibrary& library,
                                         const ThreadInMpi& thread) {
  if (thread.frames.empty() || (thread.site != nullptr && thread.site->name == "MPI_Abort"))
    return std::nullopt;
  auto error = library.code_base == MpiCodeBase::kOpenMpi ? open_mpi_error(code, thread)
               : thread.site != nullptr                   ? mpich_error(code.process(), thread)
                                                          : std::nullopt;
  if (error && thread.site != nullptr) error->call = thread.site->name;
  return error;
}

std::optional<std::uint64_t> count_open_mpi_communicators(Process& process,
                                                          const MpiLibrary& library) {
  const auto table = open_mpi::find_communicator_table(process, library);
  return table ? std::optional<std::uint64_t>(table->used) : std::nullopt;
}

}  // namespace mpiwhy
