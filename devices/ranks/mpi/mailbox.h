// Mailbox: messages of any length between single ranks.
#pragma once

#include <spool/devices/ranks/mpi/library.h>
#include <spool/devices/ranks/transport.h>

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <thread>

namespace spool::internal::mpi {

// MPI moves data only while it is being asked, so from the first message on a thread does that while this rank
// computes. Any thread may use it.
class Mailbox {
 public:
  explicit Mailbox(MPI_Comm group) : group_(group) {}
  ~Mailbox();

  void Send(int to, std::string bytes);
  std::optional<Message> Receive(bool wait);

 private:
  using Clock = std::chrono::steady_clock;

  // MPI holds pointers into these, which therefore stay in lists.
  struct Outgoing {
    std::string bytes;
    std::vector<MPI_Request> pieces = {};
  };
  struct Piece {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
    bool failed = false;
  };
  struct Sender {
    std::list<Piece> pieces;
    // The start of a message whose last piece is yet to come.
    std::string joined;
  };

  // These need the mutex.
  void Start();
  void Progress();
  void Collect(int from, Sender& sender);
  bool busy() const;
  // Whether a message is under way, and not yet so old that its rank may be lost.
  bool moving() const { return busy() && Clock::now() < last_message_ + std::chrono::seconds(10); }

  void Work();

  const MPI_Comm group_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Outgoing> outgoing_;
  std::map<int, Sender> senders_;
  std::deque<Message> arrived_;
  Clock::time_point last_message_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace spool::internal::mpi
