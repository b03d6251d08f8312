#include <spool/nn/module.h>

#include <set>

namespace spool {

void nn::Visitor::operator()(std::string_view name, Variable& parameter) {
  if (parameter.defined() && callback_) callback_(prefix_ + std::string(name), parameter);
}

size_t nn::Visitor::Enter(std::string_view name) {
  const size_t outer = prefix_.size();
  prefix_.append(name).push_back('.');
  return outer;
}

std::vector<nn::NamedParameter> internal::CollectParameters(const std::function<void(nn::Visitor&)>& walk) {
  std::vector<nn::NamedParameter> parameters;
  std::set<const AbstractTensorHandle*> seen;
  nn::Visitor collect([&](const std::string& name, Variable& parameter) {
    if (seen.insert(parameter.cell().handle()).second) parameters.push_back({name, parameter});
  });
  walk(collect);
  return parameters;
}

}  // namespace spool
