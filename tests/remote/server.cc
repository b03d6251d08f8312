#include "tests/remote/server.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <cinttypes>
#include <cstdio>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

namespace spool {
namespace {

std::string Unescaped(const std::string& target) {
  std::string path;
  for (size_t i = 0; i < target.size() && target[i] != '?'; i += target[i] == '%' ? 3 : 1)
    path += target[i] == '%' ? static_cast<char>(std::stoi(target.substr(i + 1, 2), nullptr, 16)) : target[i];
  return path;
}

}  // namespace

int ListenOnLoopback(int& port) {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof(address);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener, generic, size) != 0 || listen(listener, 64) != 0 || getsockname(listener, generic, &size) != 0)
    throw std::system_error(errno, std::generic_category());
  port = ntohs(address.sin_port);
  return listener;
}

TestServer::TestServer() {
  acceptor_ = std::thread([this] {
    std::vector<std::jthread> threads;
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0;)
      threads.emplace_back([=, this] { Serve(connection), close(connection); });
  });
}

TestServer::~TestServer() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  close(listener_);
}

void TestServer::Put(const std::string& path, std::string contents) {
  const std::lock_guard lock(mutex_);
  files_[path] = {std::move(contents), absl::StrCat("\"", ++versions_, "\"")};
}

void TestServer::SetFault(Fault fault) {
  const std::lock_guard lock(mutex_);
  fault_ = std::move(fault);
  requests_.clear();
}

std::vector<HttpRequest> TestServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

HttpReply TestServer::ReplyTo(const HttpRequest& request) const {
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(Unescaped(request.target));
  if (found == files_.end()) return {.code = 404, .body = "<html>"};
  const auto& [contents, tag] = found->second;
  if (!request.headers.contains("range")) return {200, {{"ETag", tag}}, contents};
  int64_t first = 0;
  int64_t last = 0;
  std::sscanf(request.headers.at("range").c_str(), "bytes=%" SCNd64 "-%" SCNd64, &first, &last);
  if (first >= std::ssize(contents)) return {416, {{"Content-Range", absl::StrCat("bytes */", contents.size())}}};
  last = std::min(last, std::ssize(contents) - 1);
  return {206,
          {{"ETag", tag}, {"Content-Range", absl::StrCat("bytes ", first, "-", last, "/", contents.size())}},
          contents.substr(first, last + 1 - first)};
}

void TestServer::Serve(int connection) {
  std::string text;
  for (char byte = 0; !text.ends_with("\r\n\r\n"); text += byte) {
    if (read(connection, &byte, 1) != 1) return;
  }
  HttpRequest request{text.substr(4, text.find(' ', 4) - 4), {}};
  for (const absl::string_view line : absl::StrSplit(text.substr(text.find('\n')), "\r\n", absl::SkipWhitespace())) {
    const std::pair<std::string, std::string> header = absl::StrSplit(line, absl::MaxSplits(": ", 1));
    request.headers[absl::AsciiStrToLower(absl::StripAsciiWhitespace(header.first))] = header.second;
  }
  std::unique_lock lock(mutex_);
  HttpReply reply = ReplyTo(request);
  if (fault_) fault_(static_cast<int>(requests_.size()), request, reply);
  requests_.push_back(request);
  lock.unlock();

  reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  text = absl::StrCat("HTTP/1.1 ", reply.code, " -\r\nConnection: close\r\n");
  for (const auto& [name, value] : reply.headers) text += value.empty() ? "" : absl::StrCat(name, ": ", value, "\r\n");
  text = reply.sent_bytes < 0 ? "" : text + "\r\n" + reply.body.substr(0, reply.sent_bytes);
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
  if (char byte = 0; reply.stalls) recv(connection, &byte, 1, 0);
}

}  // namespace spool
