// Resource: an object that an op works through, such as a connection to other processes.
#pragma once

#include <spool/base/casting.h>

#include <absl/status/status.h>

#include <memory>
#include <string>

namespace spool {

// An op holds one as an attribute, which keeps it alive in tapes and graphs. It cannot be saved in a file.
class Resource {
 public:
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  // Its class, for isa, cast and dyn_cast.
  const Kind& kind() const { return *kind_; }
  // What messages and printed graphs call it.
  virtual std::string Describe() const = 0;

  // Whether it refers to something that has gone, so that a graph which holds it may be unable to run.
  virtual bool expired() const { return false; }

  // Hears that an op that holds it will not run, because of `cause`.
  virtual void Abandon(const absl::Status& cause) = 0;

 protected:
  // `kind` is the kKind of the most derived class.
  explicit Resource(const Kind& kind) : kind_(&kind) {}

 private:
  const Kind* kind_;
};

// Resources are shared by the ops that hold them.
using ResourcePtr = std::shared_ptr<Resource>;

}  // namespace spool
