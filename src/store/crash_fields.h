// The stored fields of a crash, and of the modules and pointers that it refers to.
#pragma once

#include "snapshot/crash.h"
#include "store/fields.h"

namespace mpiwhy {

MPIWHY_STORED(Range, start, end);
MPIWHY_STORED_ENUM(Certainty, "possible, likely, proved");
MPIWHY_STORED(Frame, pc, function, module, offset, file, line, inlined, depth, folded, is_python);

MPIWHY_STORED_ENUM(Binding::Reason,
                   "link-order, preload, system-preload, deep-bind, namespace, linked-in, patched, "
                   "by-address");
MPIWHY_STORED_ENUM(Binding::Basis, "read, unbound, lookup");
MPIWHY_STORED(Binding, symbol, provider, heap, reason, basis);
MPIWHY_STORED(AllocatorIdentity, name, version, own_free);
MPIWHY_STORED_ENUM(Runtime::Kind, "mpi, openmp, c++");
MPIWHY_STORED(Runtime, kind, family);
MPIWHY_STORED(MpiUse, linked_with, served_by);
// `is_recorder` is the key of Module::is_ours.
MPIWHY_STORED(Module, path, build_id, readable, is_program, is_loader, is_recorder, is_python,
              preloaded, deep_bound, in_other_namespace, allocator, runtime, mpi_use, bindings,
              defines, needed_by);
MPIWHY_STORED(Viewpoint, module, bindings);

MPIWHY_STORED(HeapSite, function, frames);
MPIWHY_STORED_ENUM(Storage::Kind, "block, local, static, frame");
MPIWHY_STORED(Storage, kind, range, size_is_exact, is_freed, name, function, allocated, freed,
              holders);
MPIWHY_STORED(HeapDamage, block, size_field, block_before, contents, continues_block, holders);
MPIWHY_STORED(TlsBlock, module, tid);
MPIWHY_STORED_ENUM(Pointer::Place,
                   "unknown, unmapped, stack, static, static-tls, mapped-file, anonymous, heap, "
                   "device, managed");
MPIWHY_STORED_ENUM(Pointer::State, "unknown, live, freed, interior");
MPIWHY_STORED(Pointer, address, place, owner, certainty, where, how, state, state_detail, block,
              damage, tls, disowned_by, history, is_aligned_by_hand);

MPIWHY_STORED_ENUM(Access, "read, write, execute");
MPIWHY_STORED_ENUM(PointerOrigin::Kind, "unknown, block, freed, interior, no-heap");
MPIWHY_STORED(PointerOrigin, kind, heap, description);
MPIWHY_STORED(AllocatorCall, symbol, provider, heap, caller, caller_frame, caller_left_no_frame,
              pointer, pointer_is_exact, pointer_unknown_because, damage, pointer_found_by, origins,
              declined_by, header_of);
MPIWHY_STORED(HeapCheck, was_made, in_use, intact, damage, freed_twice, fault_is_in_hole);
MPIWHY_STORED(BasePointer, value, is_as_loaded);
MPIWHY_STORED_ENUM(FaultingInstruction::Kind,
                   "ordinary, undecodable, trap, integer-division, return-check");
MPIWHY_STORED(FaultingInstruction, kind, text, feature, node_has_feature, processor, divisor);
MPIWHY_STORED(TailCall, caller_depth, function);
MPIWHY_STORED(Crash, signal, tid, frame, address, access, address_is, address_is_mapped_file,
              misaligned, raised_by_itself, caught, handler, abort_message, stack_pointer, stack,
              stack_smashed, allocator_call, heaps, base_pointer, unnamed_allocator,
              address_allows_no_access, address_is_invalid, address_could_be_generated_code,
              arithmetic_code, instruction, tail_calls, closed_library, is_in_forked_child,
              parent_keeps_address, indexed, static_tls_bytes);

}  // namespace mpiwhy
