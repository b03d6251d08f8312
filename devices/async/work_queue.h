// WorkQueue: a thread that computes pending tensors, one job after another.
#pragma once

#include <spool/abstract/cancellation.h>
#include <spool/abstract/execution/captured_ambient.h>
#include <spool/abstract/tensor.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

namespace spool::internal {

// Any thread may use it. Its own starts with the first job.
class WorkQueue {
 public:
  // A job runs under the ambient state of the thread that made it.
  class Job {
   public:
    virtual ~Job() = default;

    // Fills in the values, or errors in their place. It may instead give an error for them all.
    virtual absl::Status Run(absl::Span<Tensor> values) = 0;

    // Hears of an error before anyone who waits for the values does.
    virtual void Failed(const absl::Status& /*error*/) {}

   private:
    friend class WorkQueue;

    CapturedAmbient ambient_;
    TensorList futures_;
  };

  // Push waits while `limit` jobs are unfinished.
  explicit WorkQueue(size_t limit) : limit_(limit) {}
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  // Finishes all the jobs.
  ~WorkQueue();

  // Sets `outputs` to pending tensors on `device`, which stand for the job's values. It fails if no thread can start.
  absl::Status Push(std::unique_ptr<Job> job, absl::Span<const TensorSpec> specs, Device device,
                    absl::Span<Tensor> outputs);

  // Returns when the jobs so far have finished. Gives the first of their errors since ClearError.
  absl::Status Wait();
  void ClearError();

  int unfinished() const;

 private:
  void Work();
  void Finish(std::unique_ptr<Job> job);

  const size_t limit_;
  mutable std::mutex mutex_;
  std::condition_variable pushed_;
  std::condition_variable finished_;
  std::deque<std::unique_ptr<Job>> jobs_;
  size_t num_pushed_ = 0;
  size_t num_finished_ = 0;
  bool stopping_ = false;
  Tensor first_error_;
  std::thread thread_;
};

}  // namespace spool::internal
