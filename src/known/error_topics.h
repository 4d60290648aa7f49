// What an error message can be about, whoever printed it and in whatever format.
#pragma once

#include <cstdint>

namespace mpiwhy {

// Saved snapshots name these in store/log_fields.h, in this order.
enum class ErrorTopic : std::uint8_t {
  kUnknown,  // the program's own error, in words that no phrase fits
  kAssertion,
  kRuntimeCheck,
  kBounds,
  kMissingFile,
  kFileSystem,
  kDescriptors,
  kJobScript,
  kNumerical,

  kGpuFault,
  kGpuAssertion,
  kGpuMemory,
  kGpuBuild,
  kGpuUnavailable,
  kGpuHardware,
  kGpuOther,

  kMissingLibrary,
  kMissingVersion,
  kMissingSymbol,
  kExecutableStack,
  kOtherPageSize,
  kStaticTls,
  kMissingModule,

  kTooFewSlots,
  kRemoteStart,
  kNotExecutable,
  kRefusedRequest,
  kTaskStart,
  kLauncher,  // any other error of its own
  kMpiStart,
  kRendezvous,

  kBadBuffer,
  kTooManyRequests,
  kInsideMpi,  // any other error that the library prints by itself

  kNetwork,
  kNetworkSetup,
  kLockedMemory,
  kLostPeer,
  kTimeout,
  kNodeFailure,
  kLostDaemon,

  kTimeLimit,
  kSchedulerLimit,  // any but time and memory
  kMemoryKill,
  kAllocation,

  kOverrun,
  kUseAfterFree,
  kDoubleFree,
  kInvalidFree,
  kMismatchedFree,
  kFaultInAllocator,
  kStackOverflow,
  kNullAccess,
  kWildAccess,
  kLeak,
  kUninitialized,
  kUndefinedBehavior,
  kDivisionByZero,

  kPreempted,
  kCleanUp,   // a launcher or a runtime tells that the job is ending, and not why
  kHarmless,  // healthy jobs print it too
};

constexpr bool is_between(ErrorTopic topic, ErrorTopic first, ErrorTopic last) {
  return topic >= first && topic <= last;
}

// Whether only the program can say what it means.
constexpr bool is_programs_own(ErrorTopic topic) {
  return topic <= ErrorTopic::kNumerical || topic == ErrorTopic::kMissingModule;
}

// Whether it is what a rank sees when another has failed first.
constexpr bool may_be_symptom(ErrorTopic topic) {
  using enum ErrorTopic;
  return topic == kNetwork || topic == kLostPeer || topic == kTimeout || topic == kLostDaemon ||
         topic == kRendezvous || topic == kLauncher || topic == kInsideMpi;
}

constexpr bool is_by_scheduler(ErrorTopic topic) {
  using enum ErrorTopic;
  return topic == kTimeLimit || topic == kSchedulerLimit || topic == kPreempted ||
         topic == kNodeFailure;
}

// Whether it befalls the whole job, so that no rank is to blame.
constexpr bool is_about_job(ErrorTopic topic) {
  using enum ErrorTopic;
  return is_between(topic, kNodeFailure, kMemoryKill) || topic == kPreempted ||
         topic == kTooFewSlots || topic == kRemoteStart || topic == kRefusedRequest ||
         topic == kLauncher;
}

}  // namespace mpiwhy
