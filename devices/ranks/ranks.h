// Ranks: what stands behind a Communicator.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/resource.h>
#include <spool/abstract/tensor.h>
#include <spool/devices/communicator.h>
#include <spool/devices/ranks/shares.h>

#include <chrono>

namespace spool {
namespace attr {

inline constexpr Attr<ResourcePtr> kRanks("ranks");

}  // namespace attr
namespace internal {

// One rank's connection, or all the components of a parallel device at once.
class Ranks : public Resource {
 public:
  static constexpr Kind kKind{"Ranks"};
  static bool classof(const Resource* resource) { return resource->kind().Is(kKind); }

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // i64[]: the rank that computes with it.
  virtual Tensor RankTensor() const = 0;
  // Where its collectives have to run, or no device.
  virtual Device home() const { return {}; }

  virtual absl::Status status() const = 0;
  virtual void Abort(const std::string& reason) = 0;
  virtual absl::Status CheckHealth(std::chrono::milliseconds timeout) = 0;

  Shares& shares() { return shares_; }

 protected:
  using Resource::Resource;

 private:
  Shares shares_{*this};
};

// Tells the others, if there are any, that this rank cannot keep in step with them.
inline void Abandon(const Communicator& communicator, const absl::Status& cause) {
  if (communicator.ranks() != nullptr) communicator.ranks()->Abandon(cause);
}

}  // namespace internal
}  // namespace spool
