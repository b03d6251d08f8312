// Turns each part of a plugin into what Spool uses, or says what it lacks.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/graph/passes.h>
#include <spool/io/file_system.h>
#include <spool/io/path.h>
#include <spool/plugin/conversions.h>

namespace spool::internal {

absl::StatusOr<std::shared_ptr<const OpDef>> AdaptOp(const SpoolOp& op);
absl::StatusOr<DevicePass> AdaptPass(const SpoolPass& pass);
absl::StatusOr<NamedFileSystem> AdaptFileSystem(const SpoolFileSystem& files);

}  // namespace spool::internal
