// Watch: the thread that answers the other ranks, whatever this one is busy with.
#pragma once

#include <spool/devices/ranks/mpi/library.h>
#include <spool/devices/ranks/transport.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace spool::internal::mpi {

// Any thread may use it.
class Watch {
 public:
  Watch(MPI_Comm group, int rank, int size, std::chrono::milliseconds timeout);
  ~Watch();

  void CountExchange();
  void Ping(int rank);
  void Drop(int rank);
  std::vector<Peer> peers() const;
  void Abort(const std::string& cause);
  std::string failure() const;

  // Tells the others that this rank is done, and waits for them. False if one has failed, was dropped, or is silent for
  // the timeout.
  bool Leave();
  // The same for every Watch in the process. If any gives false, MPI is not to be finalized.
  static void LeaveAll();

 private:
  enum class Subject : int64_t { kPing, kAnswer, kAbort, kLeaving };

  // Small enough that sending it does not wait for the receiver.
  struct Notice {
    Subject subject;
    int64_t started;
    char cause[1008];
  };

  struct Sending {
    Notice message;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  // These need the mutex.
  void Send(Subject subject, int to);
  void SendToAll(Subject subject);
  bool ReceiveOne();
  void AnnounceLeaving();
  bool AwaitOthers(std::unique_lock<std::mutex>& lock);

  void Work();

  const MPI_Comm group_;
  const int rank_;
  const std::chrono::milliseconds timeout_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Peer> peers_;
  std::vector<bool> dropped_;
  std::string failure_;
  std::list<Sending> sending_;
  bool stopping_ = false;
  std::optional<bool> left_together_;
  std::thread thread_;
};

}  // namespace spool::internal::mpi
