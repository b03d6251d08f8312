#include <spool/graph/key.h>

namespace spool::internal {

void Key::AppendToAll(std::string_view more) {
  if (all_.empty()) all_.assign(first_.begin(), first_.begin() + size_);
  all_.insert(all_.end(), more.begin(), more.end());
  size_ = all_.size();
}

}  // namespace spool::internal
