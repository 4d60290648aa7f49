// Open MPI's ob1 layer keeps its requests on two free lists.
#include "inspect/loader/built_in_mpi.h"
#include "inspect/mpi/open_mpi_objects.h"
#include "inspect/mpi/requests.h"
#include "snapshot/operation.h"

namespace mpiwhy {
namespace {

using namespace open_mpi;

// opal_list_t and its items
constexpr std::uint64_t kListSentinel = 16;
constexpr std::uint64_t kFreeListItemSize = 56;
constexpr std::uint64_t kMaxFreeListSize = 512;
// ompi_request_t
constexpr std::uint64_t kState = 96;
constexpr std::uint32_t kInactive = 1;  // a persistent request between its uses
constexpr std::uint32_t kActive = 2;
// mca_pml_base_request_t: its start, and the fields that end it
constexpr std::uint64_t kCommunicator = 176;
constexpr std::uint64_t kDatatype = 184;
constexpr std::uint64_t kConvertor = 192;  // whose size differs between releases
struct Envelope {
  Address buffer;
  std::uint64_t count;
  std::int32_t peer, tag;
  Address process;
  std::uint64_t sequence;
};

constexpr std::size_t kMaxItems = 1U << 20U;

bool is_pending(Memory& memory, Address request) {
  return memory.read<std::uint32_t>(request + kState) == kActive &&
         memory.word(request + kComplete) != 1U;
}

MpiRequest read_request(Process& process, Address address, MpiRequest::Kind kind,
                        std::uint64_t base_size) {
  Memory& memory = process.memory();
  MpiRequest request{address, address.value(), kind};
  request.completion = address + kComplete;
  const auto communicator = memory.pointer(address + kCommunicator);
  const auto datatype = memory.pointer(address + kDatatype);
  const auto envelope = memory.read<Envelope>(address + base_size - sizeof(Envelope));
  if (!envelope || !is_a(process, communicator, "ompi_communicator_t")) return request;
  request.communicator = communicator->value();
  request.internal = envelope->tag < kAny;
  if (envelope->peer >= kAny) request.peer = envelope->peer;
  request.tag = envelope->tag;
  request.buffer = envelope->buffer;
  request.sequence = envelope->sequence;
  if (datatype && size_of_ancestor(process, memory.pointer(*datatype), "opal_datatype_t") != 0) {
    request.bytes = envelope->count * memory.word(*datatype + kDatatypeSize).value_or(0);
  }
  return request;
}

// Of an mca_pml_base_request_t that has only the fields that are known.
std::optional<std::uint64_t> expected_base_size(Process& process) {
  for (const LoadedModule& module : process.modules()) {
    if (const auto of_class = find_mpi_symbol(module, "opal_convertor_t_class"))
      return kConvertor + size_of_ancestor(process, of_class, "opal_convertor_t") +
             sizeof(Envelope);
  }
  return std::nullopt;
}

// Returns why not, if the list cannot be read.
std::optional<std::string> read_list(Process& process, Address list, MpiRequest::Kind kind,
                                     RequestTable& table) {
  Memory& memory = process.memory();
  std::optional<FreeListShape> shape;
  std::optional<Address> allocations;
  for (Address at = list + sizeof(FreeListShape); at < list + kMaxFreeListSize && !allocations;
       at += kWordSize) {
    if (shape && is_a(process, at, "opal_list_t")) allocations = at;
    if (!shape && class_name(process, memory.pointer(at)).starts_with("mca_pml_ob1_")) {
      shape = memory.read<FreeListShape>(at - offsetof(FreeListShape, item_class));
    }
  }
  if (!allocations) return "of Open MPI's transports, only ob1 shows them";
  const std::uint64_t base_size =
      size_of_ancestor(process, shape->item_class, "mca_pml_base_request_t");
  if (base_size != expected_base_size(process) || shape->item_size < base_size ||
      shape->item_alignment == 0 ||
      size_of_ancestor(process, shape->item_class, "ompi_request_t") != kRequestSize) {
    return "this build of Open MPI lays them out in a way that is not known";
  }
  const std::uint64_t stride = Address(shape->item_size).align_up(shape->item_alignment).value();
  const Address sentinel = *allocations + kListSentinel;
  std::size_t items = 0;
  for (auto chunk = memory.pointer(sentinel + kListNext); chunk != sentinel;
       chunk = memory.pointer(*chunk + kListNext)) {
    if (!chunk || ++items > kMaxItems) return "their list is damaged or cannot be read";
    Address item = (*chunk + kFreeListItemSize).align_up(shape->item_alignment);
    for (std::uint64_t i = 0; i < shape->per_allocation && items <= kMaxItems &&
                              memory.pointer(item) == shape->item_class;
         ++i, ++items) {
      const auto state = memory.read<std::uint32_t>(item + kState);
      if (state == kActive || state == kInactive) ++*table.held;
      if (is_pending(memory, item))
        table.active.push_back(read_request(process, item, kind, base_size));
      item += stride;
    }
    if (items > kMaxItems) return fmt::format("there are more than {}", kMaxItems);
  }
  return std::nullopt;
}

}  // namespace

std::optional<bool> is_open_mpi_request_complete(Process& process, Address request) {
  if (size_of_ancestor(process, process.memory().pointer(request), "ompi_request_t") !=
      kRequestSize)
    return std::nullopt;
  return process.memory().word(request + kComplete) == 1U;
}

Known<RequestTable> read_open_mpi_requests(Process& process, const LoadedModule& library) {
  Memory& memory = process.memory();
  const auto receives = find_mpi_symbol(library, "mca_pml_base_recv_requests");
  const auto sends = find_mpi_symbol(library, "mca_pml_base_send_requests");
  if (!receives || !sends) return Unknown{"this build of Open MPI does not export their lists"};
  RequestTable table;
  table.held = 0;
  auto problem = read_list(process, *receives, MpiRequest::Kind::kReceive, table);
  if (!problem) problem = read_list(process, *sends, MpiRequest::Kind::kSend, table);
  if (problem) return Unknown{*problem};
  table.is_unlisted = [&process, &memory](std::uint64_t handle) {
    const bool is_null = class_name(process, memory.pointer(Address(handle))) == "ompi_request_t";
    return !is_null && is_pending(memory, Address(handle));
  };
  return table;
}

}  // namespace mpiwhy
