// Client: rank 0's queues of commands, one for each server, and the thread that keeps them moving.
#pragma once

#include <spool/devices/remote/heartbeat.h>
#include <spool/devices/remote_devices.h>

#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace spool::internal::remote {

class Client;

struct Offer {
  std::vector<std::string> devices;
  std::set<std::string, std::less<>> ops;
};

// The client's side of one server. Any thread may use it. Once the server is lost, every call gives the reason.
class Link {
 public:
  Link(Client& client, int rank, const Heartbeat& heartbeat) : client_(client), rank_(rank), heartbeat_(heartbeat) {}

  Client& client() const { return client_; }
  int rank() const { return rank_; }
  // Only after AwaitOffers.
  const Offer& offer() const { return *offer_; }
  RemoteTraffic traffic() const;

  // Gives the id of the first of the command's results. It waits only while the server is far behind. A command is held
  // back to share a message with later ones, unless it is `urgent` or the server has nothing else to do.
  absl::StatusOr<int64_t> Queue(std::string command, int64_t num_results, bool urgent);
  // Sends a command that has `ticket`, and gives all of the reply.
  absl::StatusOr<std::string> Ask(std::string command, int64_t ticket);
  // It does not wait, and may be called under any lock.
  void Free(int64_t id);

 private:
  friend class Client;

  // These need the client's mutex.
  void AppendFrees();
  void Flush();
  void Hear(std::string message);
  void CheckHeartbeat();
  void Lose(const absl::Status& cause);

  Client& client_;
  const int rank_;
  Heartbeat heartbeat_;
  std::optional<Offer> offer_;
  absl::Status failure_;
  RemoteTraffic traffic_;
  int64_t next_id_ = 0;
  std::string batch_;
  // The sizes of the batches that the server has yet to finish, and their sum.
  std::deque<size_t> unfinished_;
  size_t unfinished_bytes_ = 0;
  // By ticket, for those that are being waited for.
  std::map<int64_t, std::optional<std::string>> replies_;

  std::mutex freed_mutex_;
  std::vector<int64_t> freed_;
};

class Client {
 public:
  // `transport` must last until Close.
  Client(Transport& transport, std::chrono::milliseconds timeout);
  ~Client() { Close(); }

  absl::Status AwaitOffers();
  // Loses all the servers.
  void Close();

  std::deque<Link>& links() { return links_; }
  int64_t NewTicket() { return next_ticket_++; }

 private:
  friend class Link;

  // Fails if the link is lost first, or if this thread is cancelled. A caller that is in a `hurry` takes the messages
  // itself, and any other leaves that to the client's thread.
  absl::Status Await(std::unique_lock<std::mutex>& lock, Link& link, bool hurry, absl::FunctionRef<bool()> done);
  // Gives whether there was a message. It does nothing while another thread is at it.
  bool TakeMessage(std::unique_lock<std::mutex>& lock, bool wait);
  void Work();

  Transport& transport_;
  const std::chrono::milliseconds timeout_;
  std::deque<Link> links_;
  std::atomic<int64_t> next_ticket_ = 0;
  std::mutex mutex_;
  std::condition_variable heard_;
  std::condition_variable wake_;
  bool receiving_ = false;
  bool resting_ = false;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace spool::internal::remote
