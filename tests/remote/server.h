// An HTTP server on loopback that misbehaves on request.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace spool {

struct HttpRequest {
  // As it was sent.
  std::string target;
  // The names are in lower case.
  std::map<std::string, std::string> headers;
};

struct HttpReply {
  int code = 200;
  std::map<std::string, std::string> headers = {};
  std::string body = {};
  // The connection closes after this much of the body. If it is negative, nothing is sent at all.
  int64_t sent_bytes = INT64_MAX;
  // Before closing, it waits for the client to give up.
  bool stalls = false;
};

// A socket that listens on a free port of 127.0.0.1.
int ListenOnLoopback(int& port);

class TestServer {
 public:
  // Sees the proper reply to request number `index`, counted from when this was set, and may change it.
  using Fault = std::function<void(int index, const HttpRequest& request, HttpReply& reply)>;

  TestServer();
  ~TestServer();

  std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }
  int port() const { return port_; }

  // Each time, the file gets a new ETag. `path` starts with a slash.
  void Put(const std::string& path, std::string contents);
  void SetFault(Fault fault);
  // Since the fault was set.
  std::vector<HttpRequest> requests() const;

  // For a fault: the proper reply to another request.
  HttpReply ReplyTo(const HttpRequest& request) const;

 private:
  void Serve(int connection);

  int port_ = 0;
  int listener_ = ListenOnLoopback(port_);
  mutable std::recursive_mutex mutex_;
  // The contents, and the ETag.
  std::map<std::string, std::pair<std::string, std::string>> files_;
  int versions_ = 0;
  Fault fault_;
  std::vector<HttpRequest> requests_;
  std::thread acceptor_;
};

}  // namespace spool
