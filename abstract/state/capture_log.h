// CaptureLog: finds out when a program has replaced a tensor or a variable that a traced function captured.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/tensor.h>

#include <map>
#include <memory>
#include <vector>

namespace spool::internal {

// C++ does not show what a function captures, but replacing a value lets go of a reference to it. So the log counts the
// program's references after the trace, and takes any fall in them as a replacement. If only a spare copy has gone,
// that costs one more trace.
//
// Graphs must not add to those counts. They hold aliases of the tensors, and all logs share one reference to each.
class CaptureLog {
 public:
  // While this lasts, this thread's captures go to `log`.
  class Scope {
   public:
    explicit Scope(CaptureLog& log) : outer_(std::exchange(ambient.capture_log, &log)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { ambient.capture_log = outer_; }

   private:
    CaptureLog* outer_;
  };

  // Gives what a graph is to hold in place of the constant or the cell `tensor`.
  Tensor Capture(const Tensor& tensor);
  // The function has read the elements of `tensor`, which may be a variable's cell.
  void NoteRead(const Tensor& tensor);

  // Takes the counts, once the trace and its temporaries are gone.
  void Seal();
  bool StillHolds() const;

 private:
  template <class Pointer>
  struct Counted {
    Pointer pointer;
    int64_t count = 0;
  };

  std::vector<Counted<std::shared_ptr<const Tensor>>> tensors_;
  std::vector<Counted<std::weak_ptr<const Tensor>>> variables_;
  // Until it is sealed. An alias stands for itself.
  std::map<const AbstractTensorHandle*, Tensor> aliases_;
};

}  // namespace spool::internal
