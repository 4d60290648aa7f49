// Tells whether a running thread has reached an address, without stopping it or changing its code.
#pragma once

#include "base/address.h"
#include "base/error.h"
#include "base/file.h"

namespace mpiwhy {

// It is a hardware breakpoint that raises no signal, and so takes one of the thread's four debug
// registers. The kernel gives that back when this object or this process ends.
class ReturnCounter {
 public:
  // The reason completes "no return counter: ...".
  static Known<ReturnCounter> start(int tid, Address address);

  bool has_fired() const;

 private:
  explicit ReturnCounter(Descriptor event) : event_(std::move(event)) {}

  Descriptor event_;
};

}  // namespace mpiwhy
