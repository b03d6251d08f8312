#include <spool/abstract/error.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/base/message.h>
#include <spool/devices/async/work_queue.h>

#include <algorithm>
#include <exception>
#include <system_error>
#include <utility>

namespace spool::internal {
namespace {

// Nobody could catch an exception on this thread, whether from a user's kernel or from the error handler.
void RunWithoutThrowing(WorkQueue::Job& job, absl::Span<Tensor> values) {
  absl::Status status;
  try {
    status = job.Run(values);
    if (status.ok()) return;
    // Whoever cancelled it knows.
    if (!absl::IsCancelled(status)) return void(std::ranges::fill(values, ErrorTensor(status)));
  } catch (const std::exception& thrown) {
    status.Update(absl::UnknownError(Text("a queued op threw an exception: ", thrown.what())));
  } catch (...) {
    status.Update(absl::UnknownError("a queued op threw an exception"));
  }
  std::ranges::fill(values, MakeTensor<ErrorHandle>(status, /*seen=*/absl::IsCancelled(status)));
}

}  // namespace

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  pushed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

absl::Status WorkQueue::Push(std::unique_ptr<Job> job, absl::Span<const TensorSpec> specs, Device device,
                             absl::Span<Tensor> outputs) {
  TensorList futures;
  for (const TensorSpec& spec : specs) futures.push_back(MakeTensor<FutureHandle>(spec, device));
  job->futures_ = futures;

  std::unique_lock lock(mutex_);
  try {
    if (!thread_.joinable()) thread_ = std::thread([this] { Work(); });
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(Text("cannot start a thread: ", error.what()));
  }
  finished_.wait(lock, [&] { return num_pushed_ - num_finished_ < limit_; });
  jobs_.push_back(std::move(job));
  ++num_pushed_;
  lock.unlock();
  pushed_.notify_one();
  std::ranges::move(futures, outputs.begin());
  return absl::OkStatus();
}

absl::Status WorkQueue::Wait() {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&, so_far = num_pushed_] { return num_finished_ >= so_far; });
  return first_error_.defined() ? first_error_.status() : absl::OkStatus();
}

void WorkQueue::ClearError() {
  const std::lock_guard lock(mutex_);
  if (first_error_.defined()) std::exchange(first_error_, {}).status().IgnoreError();
}

int WorkQueue::unfinished() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(num_pushed_ - num_finished_);
}

void WorkQueue::Work() {
  for (std::unique_lock lock(mutex_);;) {
    pushed_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    std::unique_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    Finish(std::move(job));
    lock.lock();
    ++num_finished_;
    finished_.notify_all();
  }
}

void WorkQueue::Finish(std::unique_ptr<Job> job) {
  const TensorList futures = std::move(job->futures_);
  TensorList values(futures.size());
  job->ambient_.Run([&] { RunWithoutThrowing(*job, absl::MakeSpan(values)); });

  if (const auto failed = std::ranges::find_if(values, CarriesError); failed != values.end()) {
    job->Failed(cast<ErrorHandle>(failed->handle())->error());
    const std::lock_guard lock(mutex_);
    if (!first_error_.defined()) first_error_ = *failed;
  }
  // Its inputs go first, so that whoever waited may find their memory free.
  job.reset();
  for (size_t i = 0; i < futures.size(); ++i) cast<FutureHandle>(futures[i].handle())->Fulfil(std::move(values[i]));
}

}  // namespace spool::internal
