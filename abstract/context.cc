#include <spool/abstract/context.h>

namespace spool::internal {

constinit thread_local AbstractContext* current_context = nullptr;

}  // namespace spool::internal
