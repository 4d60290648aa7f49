// A helper process that is reached through one socket, and that ends with this object.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/file.h"

namespace mpiwhy {

class Child {
 public:
  // The socket is the child's descriptor 0, and its only descriptor. The child gets its own process
  // group, so that only we receive a Ctrl-C. Throws if it cannot be started.
  Child(const std::vector<std::string>& command, const std::vector<std::string>& environment);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  int socket() const { return socket_.get(); }

 private:
  pid_t pid_ = 0;
  Descriptor socket_;
};

}  // namespace mpiwhy
