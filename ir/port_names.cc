#include <spool/base/message.h>
#include <spool/ir/port_names.h>

#include <set>

namespace spool::internal {
namespace {

std::vector<std::string> DistinctNames(const Graph& graph, const std::vector<ValueId>& ids, const char* stem,
                                       const std::vector<std::string>& others) {
  std::set<std::string> taken(others.begin(), others.end());
  std::vector<std::string> names;
  for (const ValueId id : ids) {
    std::string name = graph.values[id].name;
    if (name.empty() || taken.contains(name)) name = Text(stem, names.size());
    while (!taken.insert(name).second) name += "_";
    names.push_back(name);
  }
  return names;
}

}  // namespace

std::vector<std::string> InputNames(const Graph& graph) { return DistinctNames(graph, graph.inputs, "input_", {}); }

std::vector<std::string> OutputNames(const Graph& graph) {
  return DistinctNames(graph, graph.outputs, "output_", InputNames(graph));
}

}  // namespace spool::internal
