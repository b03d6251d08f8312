#include <spool/abstract/cancellation.h>
#include <spool/base/message.h>
#include <spool/base/platform/process.h>
#include <spool/plugin/remote/transfer.h>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <arpa/inet.h>
#include <curl/curl.h>
#include <memory>

namespace spool::internal {
namespace {

// What libcurl's callbacks share during one request.
class Transfer {
 public:
  using Clock = std::chrono::steady_clock;

  Transfer(CURL* curl, const Request& request, Receiver& receiver)
      : curl_(curl), request_(request), receiver_(receiver) {}

  absl::StatusOr<Reply> Run() {
    const std::string range = receiver_.Range();
    curl_easy_setopt(curl_, CURLOPT_URL, request_.url.c_str());
    curl_easy_setopt(curl_, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl_, CURLOPT_USERAGENT, "spool");
    // Ranges count the bytes of the file itself. A file that is stored compressed arrives as it is stored.
    curl_easy_setopt(curl_, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(curl_, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(curl_, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl_, CURLOPT_BUFFERSIZE, 256L << 10);
    if (!range.empty()) curl_easy_setopt(curl_, CURLOPT_RANGE, range.c_str());
    if (!request_.ca_file.empty()) curl_easy_setopt(curl_, CURLOPT_CAINFO, request_.ca_file.c_str());
    if (!request_.token.empty()) {
      curl_easy_setopt(curl_, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl_easy_setopt(curl_, CURLOPT_XOAUTH2_BEARER, request_.token.c_str());
      // A proxy would see a token that is meant to stay on this machine.
      if (WebOrigin::Of(request_.url)->scheme == "http") curl_easy_setopt(curl_, CURLOPT_PROXY, "");
    }
    curl_easy_setopt(curl_, CURLOPT_HEADERFUNCTION, &Relay<&Transfer::OnHeader>);
    curl_easy_setopt(curl_, CURLOPT_WRITEFUNCTION, &Relay<&Transfer::OnBody>);
    curl_easy_setopt(curl_, CURLOPT_XFERINFOFUNCTION, &OnTick);
    curl_easy_setopt(curl_, CURLOPT_NOPROGRESS, 0L);
    for (const CURLoption option : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA})
      curl_easy_setopt(curl_, option, this);

    const CURLcode code = curl_easy_perform(curl_);
    SPOOL_RETURN_IF_ERROR(failure_);
    if (code != CURLE_OK && !had_enough_) return ErrorFor(code);
    // A reply may have no body.
    SPOOL_RETURN_IF_ERROR(StartBody());
    char* location = nullptr;
    curl_easy_getinfo(curl_, CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) reply_.location = location;
    return reply_;
  }

 private:
  // libcurl's fuller messages can quote the URL, and so a secret in it.
  absl::Status ErrorFor(CURLcode code) const {
    const std::string why = curl_easy_strerror(code);
    switch (code) {
      case CURLE_PEER_FAILED_VERIFICATION:
        return absl::UnauthenticatedError(
            "the server's certificate is not trusted, or is for another host; SSL_CERT_FILE names those to trust");
      case CURLE_SSL_CACERT_BADFILE: return Invalid("cannot read the certificates to trust in ", request_.ca_file);
      case CURLE_URL_MALFORMAT:
      case CURLE_UNSUPPORTED_PROTOCOL:
      case CURLE_WEIRD_SERVER_REPLY: return Invalid(why);
      case CURLE_OUT_OF_MEMORY: return absl::ResourceExhaustedError(why);
      case CURLE_PARTIAL_FILE: return absl::UnavailableError("the connection was closed before the reply had ended");
      default: return absl::UnavailableError(why);
    }
  }

  template <bool (Transfer::*kHandler)(std::string_view)>
  static size_t Relay(char* bytes, size_t, size_t count, void* self) noexcept try {
    return (static_cast<Transfer*>(self)->*kHandler)({bytes, count}) ? count : 0;
  } catch (const std::bad_alloc&) {
    static_cast<Transfer*>(self)->failure_ = absl::ResourceExhaustedError("");
    return 0;
  }

  // libcurl calls it at least once a second.
  static int OnTick(void* self, curl_off_t, curl_off_t received, curl_off_t, curl_off_t) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (received >= transfer.marked_bytes_ + 1024) {
      transfer.marked_bytes_ = received;
      transfer.marked_ = Clock::now();
    }
    const std::chrono::milliseconds timeout = transfer.request_.timeout;
    if (std::chrono::floor<std::chrono::milliseconds>(Clock::now() - transfer.marked_) > timeout)
      transfer.failure_.Update(absl::DeadlineExceededError(Text("the server stalled for ", timeout.count(), " ms")));
    if (CancellationRequested()) transfer.failure_.Update(WasCancelled());
    return transfer.failure_.ok() ? 0 : 1;
  }

  bool OnHeader(std::string_view given) {
    constexpr size_t kMaxHeaders = 1000;
    const absl::string_view line(given.data(), given.size());
    // What came before was an interim reply.
    if (given.starts_with("HTTP/")) reply_.headers.clear();
    if (const size_t colon = line.find(':'); colon != line.npos && !started_ && reply_.headers.size() < kMaxHeaders) {
      reply_.headers[absl::AsciiStrToLower(line.substr(0, colon))] =
          std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
    }
    return true;
  }

  absl::Status StartBody() {
    if (std::exchange(started_, true)) return absl::OkStatus();
    long code = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &code);
    reply_.code = static_cast<int>(code);
    return succeeded() ? receiver_.Start(reply_) : absl::OkStatus();
  }

  bool OnBody(std::string_view bytes) {
    // Reading a short page to its end keeps the connection usable.
    constexpr size_t kMaxUnwanted = 64 << 10;
    failure_.Update(StartBody());
    if (!failure_.ok()) return false;
    if (succeeded() && wanted_) {
      const absl::StatusOr<bool> more = receiver_.Take(bytes);
      failure_ = more.status();
      wanted_ = more.value_or(false);
      return more.ok();
    }
    unwanted_ += bytes.size();
    had_enough_ = succeeded() || unwanted_ > kMaxUnwanted;
    return !had_enough_;
  }

  bool succeeded() const { return reply_.code == 200 || reply_.code == 206; }

  CURL* curl_;
  const Request& request_;
  Receiver& receiver_;
  Reply reply_;
  absl::Status failure_;
  bool started_ = false;
  bool wanted_ = true;
  bool had_enough_ = false;
  size_t unwanted_ = 0;
  Clock::time_point marked_ = Clock::now();
  curl_off_t marked_bytes_ = 0;
};

}  // namespace

Connections::Connections() : forks_seen_(ForkCount()) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
}

Connections::~Connections() {
  for (CURL* curl : idle_) curl_easy_cleanup(curl);
}

void* Connections::TakeIdle() {
  const std::lock_guard lock(mutex_);
  // After a fork, the open connections are the parent's. Even closing them would write to them.
  if (std::exchange(forks_seen_, ForkCount()) != ForkCount()) idle_.clear();
  if (idle_.empty()) return nullptr;
  void* const curl = idle_.back();
  idle_.pop_back();
  return curl;
}

absl::StatusOr<Reply> Connections::Get(const Request& request, Receiver& receiver) {
  std::unique_ptr<CURL, void (*)(CURL*)> curl(TakeIdle(), curl_easy_cleanup);
  if (curl == nullptr) curl.reset(curl_easy_init());
  if (curl == nullptr) return absl::ResourceExhaustedError("cannot start libcurl");
  absl::StatusOr<Reply> reply = Transfer(curl.get(), request, receiver).Run();
  // Its callbacks point at the transfer, and the next request must not inherit its token.
  curl_easy_reset(curl.get());
  const std::lock_guard lock(mutex_);
  idle_.emplace_back() = curl.release();
  return reply;
}

absl::StatusOr<WebOrigin> WebOrigin::Of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const bool valid = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return absl::AsciiStrToLower(text != nullptr ? text : "");
  };
  WebOrigin origin{part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT)};
  if (!valid || (origin.scheme != "http" && origin.scheme != "https")) return Invalid("it is no http or https URL");
  return origin;
}

bool WebOrigin::IsPrivate() const {
  in_addr address = {};
  const bool loopback = inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127;
  return scheme == "https" || loopback || host == "localhost" || host == "[::1]";
}

}  // namespace spool::internal
