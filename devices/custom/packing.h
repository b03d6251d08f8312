// The ops behind Pack and Unpack, which only a custom device can run.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/op_def.h>

namespace spool {
namespace attr {

inline constexpr Attr<int64_t> kPart("part");

}  // namespace attr
namespace ops {

// (a part for each component of `device`) -> one tensor there.
extern const OpDef kPack;
// (a tensor on `source`) -> its `part`, which is on `device`.
extern const OpDef kUnpack;

}  // namespace ops
}  // namespace spool
