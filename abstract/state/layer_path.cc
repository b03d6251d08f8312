#include <spool/abstract/layer_path.h>
#include <spool/base/interned.h>

#include <string>

namespace spool::internal {

void LayerPath::Note(std::string_view path, uint64_t walk) const {
  if (path.empty()) return;
  const bool same_walk = walk_.exchange(walk) == walk;
  const char* const text = text_;
  const std::string known = text != nullptr ? text : "";
  const std::string padded = " " + known + " ";
  const std::string ending = std::string(path) + " ";
  if (padded.find("." + ending) != std::string::npos || padded.find(" " + ending) != std::string::npos) return;
  if (const char* next =
          Interned(same_walk && text != nullptr ? known + " or " + std::string(path) : std::string(path)))
    text_ = next;
}

}  // namespace spool::internal
