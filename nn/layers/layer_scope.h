// LayerScope: names a layer's path in the errors of its ops, and of their derivatives.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/state/variable_cell.h>

namespace spool::internal {

// A layer whose path is not known goes by that of the layer around it.
class LayerScope : OriginScope {
 public:
  explicit LayerScope(const LayerPath& path) : OriginScope(ambient.origin) { Enter(path); }
  // For the layer that holds `variable`, which may be undefined.
  explicit LayerScope(const Variable& variable) : OriginScope(ambient.origin) {
    if (const auto* cell = dyn_cast<VariableCell>(variable.cell().handle())) Enter(cell->layer());
  }

 private:
  static void Enter(const LayerPath& path) {
    if (const char* text = path.text()) ambient.origin.layer = text;
  }
};

}  // namespace spool::internal
