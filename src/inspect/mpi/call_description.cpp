#include "inspect/mpi/call_description.h"

#include "base/text.h"
#include "inspect/mpi/open_mpi_objects.h"
#include "known/mpi_constants.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxPredefinedObject = 512;
constexpr std::uint64_t kMaxItemsChecked = 1U << 20U;
constexpr std::uint64_t kMaxCountsKept = 1024;

bool is_datatype_parameter(std::string_view name) {
  return lists_word("datatype sendtype recvtype oldtype", name);
}

bool is_handle_parameter(std::string_view name) {
  return name == "comm" || name == "op" || is_datatype_parameter(name);
}

MpichHandleKind kind_of_handle(std::string_view parameter) {
  return parameter == "comm" ? MpichHandleKind::kCommunicator
         : parameter == "op" ? MpichHandleKind::kOperation
                             : MpichHandleKind::kDatatype;
}

// Each predefined object of Open MPI holds its own name. From Open MPI 6 on, a datatype points to
// it.
std::optional<std::string> name_in_object(Process& process, Address object) {
  if (process.module_at(object) == nullptr) return std::nullopt;
  std::string bytes(kMaxPredefinedObject, '\0');
  process.memory().read_some(object, bytes);
  const std::size_t start = bytes.find("MPI_");
  if (start != std::string::npos) return std::string(load_string(bytes, start));
  for (std::uint64_t at = 0; const auto pointer = load<Address>(bytes, at); at += kWordSize) {
    auto name = process.string_at(*pointer, kMaxPredefinedObject);
    if (name && name->starts_with("MPI_")) return name;
  }
  return std::nullopt;
}

}  // namespace

bool is_int_parameter(std::string_view parameter, const MpiAbi& abi) {
  return !parameter.starts_with('*') &&
         !(abi.handles_are_pointers && is_handle_parameter(parameter));
}

MpiCall CallDescriber::describe(const MpiPrototype& prototype,
                                const std::vector<std::optional<std::uint64_t>>& words) {
  MpiCall call{fmt::format("MPI_{}", prototype.name)};
  std::optional<std::uint64_t> ranks;
  for (const std::string_view parameter : split(prototype.parameters, " ")) {
    const bool is_pointer = parameter.starts_with('*');
    const auto word = words.at(call.arguments.size());
    MpiArgument& argument =
        call.arguments.emplace_back(MpiArgument{std::string(parameter.substr(is_pointer ? 1 : 0))});
    if (!word) continue;
    const bool is_int = is_int_parameter(parameter, library_.abi);
    argument.value = is_int ? static_cast<std::int32_t>(*word) : static_cast<std::int64_t>(*word);
    if (is_pointer) {
      describe_pointer(argument);
    } else if (!is_handle_parameter(parameter)) {
      describe_number(argument);
    } else if (is_int) {
      describe_mpich_handle(argument);
    } else if (library_.abi.is_standard) {
      describe_standard_handle(argument);
    } else {
      describe_open_mpi_handle(argument);
    }
    if (parameter != "comm" || argument.is_invalid || !argument.value) continue;
    call.communicator = find_communicator_(*argument.value);
    if (!call.communicator) continue;
    argument.label = argument.label.value_or(call.communicator->label());
    if (!call.communicator->peers().empty()) ranks = call.communicator->peers().size();
    if (call.communicator->is_world) ranks = world_size_;
    argument.size = ranks;
  }
  for (MpiArgument& argument : call.arguments) {
    if (ranks && argument.value &&
        lists_word("sendcounts recvcounts displs sdispls rdispls", argument.name))
      read_items(argument, *ranks);
  }
  return call;
}

void CallDescriber::describe_number(MpiArgument& argument) const {
  if (lists_word("dest source", argument.name) && argument.value == library_.abi.nobody)
    argument.label = "MPI_PROC_NULL";
  if (argument.name == "source" && argument.value == library_.abi.any_source)
    argument.label = "MPI_ANY_SOURCE";
  if (lists_word("tag sendtag recvtag", argument.name) && argument.value == library_.abi.any_tag)
    argument.label = "MPI_ANY_TAG";
}

void CallDescriber::describe_pointer(MpiArgument& argument) {
  if (argument.name.starts_with("status") && argument.value == library_.abi.status_ignore) {
    argument.label = "MPI_STATUS_IGNORE";
  } else if (argument.name.ends_with("buf") && argument.value == library_.abi.in_place) {
    argument.label = "MPI_IN_PLACE";
  } else {
    if (argument.value == 0) argument.label = "NULL";
    argument.is_invalid = process_.memory().mapping_at(Address(*argument.value)) == nullptr;
  }
}

void CallDescriber::describe_open_mpi_handle(MpiArgument& argument) {
  const Address object(*argument.value);
  const std::string_view wanted = argument.name == "comm" ? "ompi_communicator_t"
                                  : argument.name == "op" ? "ompi_op_t"
                                                          : "opal_datatype_t";
  // Outside MPI_Init and MPI_Finalize, a predefined object is blank.
  const auto is_running = queries_.is_running();
  if (object == Address(library_.world)) argument.label = "MPI_COMM_WORLD";
  if (object.is_null()) argument.label = "NULL";
  if (is_running && !*is_running) {
    const LoadedModule* module = process_.module_at(object);
    const auto symbol = module != nullptr ? module->symbol_at(object) : std::nullopt;
    if (constexpr std::string_view kStart = "ompi_mpi_";
        symbol && symbol->name.starts_with(kStart) && is_datatype_parameter(argument.name)) {
      argument.label = "MPI_";
      for (const char each : symbol->name.substr(kStart.size()))
        *argument.label += static_cast<char>(std::toupper(each));
      argument.size = size_of_named_datatype(*argument.label);
    }
    if (!argument.label) argument.value.reset();
    return;
  }
  const bool is_object =
      open_mpi::size_of_ancestor(process_, process_.memory().pointer(object), wanted) != 0;
  if (is_object && !argument.label) argument.label = name_in_object(process_, object);
  argument.is_invalid = !is_object || argument.label.value_or("").ends_with("_NULL");
  if (!argument.is_invalid && is_datatype_parameter(argument.name))
    argument.size = process_.memory().word(object + open_mpi::kDatatypeSize);
}

// A handle that is not predefined is the address of the object, in both code bases.
void CallDescriber::describe_standard_handle(MpiArgument& argument) {
  const auto handle = static_cast<std::uint64_t>(*argument.value);
  const MpichHandleKind kind = kind_of_handle(argument.name);
  if (handle < kEndOfStandardHandles) {
    argument.label = handle == 0 ? "NULL" : standard_handle_name(handle);
    argument.is_invalid = !is_standard_handle(handle, kind);
    if (argument.label && !argument.is_invalid && kind == MpichHandleKind::kDatatype)
      argument.size = size_of_named_datatype(*argument.label);
  } else if (library_.code_base == MpiCodeBase::kOpenMpi) {
    describe_open_mpi_handle(argument);
  } else if (library_.code_base == MpiCodeBase::kMpich) {
    argument.is_invalid =
        !is_mpich_handle(process_.memory().read<std::uint32_t>(Address(handle)).value_or(0), kind);
    if (!argument.is_invalid && kind == MpichHandleKind::kDatatype)
      argument.size = queries_.size_of_type(handle);
  }
}

void CallDescriber::describe_mpich_handle(MpiArgument& argument) {
  const auto handle = static_cast<std::uint32_t>(*argument.value);
  const MpichHandleKind kind = kind_of_handle(argument.name);
  argument.value = handle;
  argument.label = mpich_handle_name(handle);
  argument.is_invalid = !is_mpich_handle(handle, kind);
  if (argument.is_invalid || kind != MpichHandleKind::kDatatype) return;
  argument.size = size_of_mpich_datatype(handle);
  if (!argument.size) argument.size = queries_.size_of_type(handle);
}

void CallDescriber::read_items(MpiArgument& array, std::uint64_t length) {
  for (std::uint64_t index = 0; index < std::min(length, kMaxItemsChecked); ++index) {
    const auto item = process_.memory().read<int>(Address(*array.value) + index * sizeof(int));
    if (!item) return;
    if (length <= kMaxCountsKept && array.name.ends_with("counts")) array.counts.push_back(*item);
    if (*item >= 0) continue;
    array = {fmt::format("{}[{}]", array.name, index), *item};
    return;
  }
}

}  // namespace mpiwhy
