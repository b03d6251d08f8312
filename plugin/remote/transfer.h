// One GET request, through libcurl.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace spool::internal {

struct Reply {
  // Empty if there is no such header. `name` is in lower case.
  std::string Header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }

  int code = 0;
  std::map<std::string, std::string> headers;
  // Where a redirect leads, as a whole URL.
  std::string location;
};

// Takes the body of a reply that is a success.
class Receiver {
 public:
  virtual ~Receiver() = default;

  // The value of the Range header for the next request, or nothing.
  virtual std::string Range() const = 0;
  virtual absl::Status Start(const Reply& reply) = 0;
  // Gives whether it wants more.
  virtual absl::StatusOr<bool> Take(std::string_view bytes) = 0;
  // How far it has got. A request that advances this does not count as a failed attempt.
  virtual int64_t progress() const { return 0; }
  // After a reply has ended. If not, another request follows.
  virtual bool satisfied() const { return true; }
};

struct Request {
  std::string url;
  std::string token;
  std::string ca_file;
  std::chrono::milliseconds timeout;
};

// Keeps connections open between requests. Several threads may use it at once.
class Connections {
 public:
  Connections();
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections();

  // It follows no redirect. Errors that may pass are Unavailable or DeadlineExceeded.
  absl::StatusOr<Reply> Get(const Request& request, Receiver& receiver);

 private:
  void* TakeIdle();

  std::mutex mutex_;
  std::vector<void*> idle_;
  int forks_seen_;
};

struct WebOrigin {
  // As libcurl reads `url`. It fails unless the scheme is http or https.
  static absl::StatusOr<WebOrigin> Of(const std::string& url);

  // Whether what is sent there cannot be read on the way.
  bool IsPrivate() const;
  bool operator==(const WebOrigin&) const = default;

  std::string scheme;
  std::string host;
  std::string port;
};

}  // namespace spool::internal
