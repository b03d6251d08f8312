#include <spool/abstract/cancellation.h>
#include <spool/base/message.h>
#include <spool/base/platform/process.h>
#include <spool/io/path.h>
#include <spool/plugin/remote/client.h>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cstdlib>
#include <curl/curl.h>
#include <random>
#include <thread>

namespace spool::internal {
namespace {

using Seconds = std::chrono::duration<double>;

// A server's own words are left out of it, since they can repeat a token.
absl::Status StatusOf(const Reply& reply) {
  const auto answered = [&](const char* meaning) { return Text("the server answered ", reply.code, meaning); };
  switch (reply.code) {
    case 200:
    case 206:
    case 416: return absl::OkStatus();
    case 401: return absl::UnauthenticatedError(answered(": it needs a valid token"));
    case 403: return absl::PermissionDeniedError(answered(": access is forbidden"));
    case 404:
    case 410: return absl::NotFoundError(answered(": there is no such file"));
    case 408:
    case 429: return absl::UnavailableError(answered(""));
    default: return reply.code >= 500 ? absl::UnavailableError(answered("")) : absl::UnknownError(answered(""));
  }
}

Seconds RetryAfter(const Reply& reply) {
  const std::string value = reply.Header("retry-after");
  double seconds = 0;
  if (std::ranges::all_of(value, absl::ascii_isdigit)) return Seconds(absl::SimpleAtod(value, &seconds) ? seconds : 0);
  // The server's clock may differ from this machine's.
  const int64_t now = HttpDate(reply.Header("date"));
  return Seconds(std::max<int64_t>(HttpDate(value) - (now >= 0 ? now : std::time(nullptr)), 0));
}

// Until every quota that is used up is renewed. The header lists quotas as  "name";r=REMAINING;t=SECONDS
Seconds RateLimitWait(const Reply& reply) {
  uint32_t longest = 0;
  for (const auto quota : absl::StrSplit(reply.Header("ratelimit"), ',')) {
    uint32_t remaining = 0;
    uint32_t seconds = 0;
    for (auto parameter : absl::StrSplit(quota, ';')) {
      parameter = absl::StripAsciiWhitespace(parameter);
      uint32_t* const field = absl::ConsumePrefix(&parameter, "r=")   ? &remaining
                              : absl::ConsumePrefix(&parameter, "t=") ? &seconds
                                                                      : nullptr;
      if (field != nullptr && !absl::SimpleAtoi(parameter, field)) *field = 0;
    }
    if (remaining == 0) longest = std::max(longest, seconds);
  }
  return Seconds(longest);
}

absl::Status Pause(Seconds length) {
  const auto start = std::chrono::steady_clock::now();
  for (Seconds left = length; left > Seconds(0); left = length - (std::chrono::steady_clock::now() - start)) {
    if (CancellationRequested()) return WasCancelled();
    std::this_thread::sleep_for(std::min(left, Seconds(0.05)));
  }
  return absl::OkStatus();
}

}  // namespace

int64_t HttpDate(const std::string& text) { return curl_getdate(text.c_str(), nullptr); }

WebClient::WebClient(RemoteOptions options) : options_(std::move(options)) {
  if (!options_.token) {
    options_.token = [gcs = EnvironmentVariable("SPOOL_GCS_TOKEN"), http = EnvironmentVariable("SPOOL_HTTP_TOKEN")](
                         const std::string& path) { return SchemeOf(path) == "gs" ? gcs : http; };
  }
  if (options_.ca_file.empty()) options_.ca_file = EnvironmentVariable("SSL_CERT_FILE");
  std::string& endpoint = options_.gcs_endpoint;
  if (endpoint.empty()) endpoint = EnvironmentVariable("STORAGE_EMULATOR_HOST");
  if (endpoint.empty()) endpoint = "https://storage.googleapis.com";
  if (SchemeOf(endpoint).empty()) endpoint = "http://" + endpoint;
}

absl::StatusOr<std::string> WebClient::UrlOf(const std::string& path) const {
  if (SchemeOf(path) != "gs") return PercentEncoded(path, "%:/?#[]@!$&'()*+,;=");
  const std::string name = path.substr(path.find("://") + 3);
  const size_t slash = name.find('/');
  const std::string bucket = name.substr(0, slash);
  if (slash == std::string::npos || slash + 1 == name.size() || !absl::ascii_isalnum(name[0]) ||
      PercentEncoded(bucket) != bucket) {
    return Invalid("it must have the form gs://BUCKET/OBJECT");
  }
  return JoinPath(options_.gcs_endpoint, bucket) + PercentEncoded(name.substr(slash), "/");
}

absl::StatusOr<Reply> WebClient::FollowRedirects(const std::string& path, Receiver& receiver) {
  constexpr int kMaxRedirects = 10;
  const absl::StatusOr<std::string> url = UrlOf(path);
  SPOOL_RETURN_IF_ERROR(url.status());
  const absl::StatusOr<WebOrigin> home = WebOrigin::Of(*url);
  SPOOL_RETURN_IF_ERROR(home.status());
  Request request{*url, std::string(absl::StripAsciiWhitespace(options_.token(path))), options_.ca_file,
                  options_.timeout};
  if (!std::ranges::all_of(request.token, absl::ascii_isgraph))
    return Invalid("the token has a character that a header cannot hold");
  const bool withheld = !home->IsPrivate() && !std::exchange(request.token, "").empty();

  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    absl::StatusOr<Reply> reply = connections_.Get(request, receiver);
    SPOOL_RETURN_IF_ERROR(reply.status());
    if (withheld && (reply->code == 401 || reply->code == 403))
      return Prefixed("the token is not sent over plain HTTP", StatusOf(*reply));
    if (reply->code / 100 != 3 || reply->location.empty()) return reply;
    const bool encrypted = SchemeOf(request.url) == "https";
    request.url = reply->location;
    const absl::StatusOr<WebOrigin> next = WebOrigin::Of(request.url);
    if (!next.ok()) return Prefixed("the server redirects it", next.status());
    if (encrypted && next->scheme != "https")
      return absl::PermissionDeniedError(
          "the server redirects it from https to plain http, where anybody on the way could change it");
    if (*next != *home) request.token.clear();
  }
  return absl::FailedPreconditionError(Text("the server redirects it more than ", kMaxRedirects, " times"));
}

absl::StatusOr<Reply> WebClient::Get(const std::string& path, Receiver& receiver) {
  for (int failures = 0;;) {
    const int64_t before = receiver.progress();
    absl::StatusOr<Reply> reply = FollowRedirects(path, receiver);
    absl::Status status = reply.ok() ? StatusOf(*reply) : reply.status();
    if (status.ok() && (reply->code == 416 || receiver.satisfied())) return reply;
    if (status.ok()) status = absl::UnavailableError("the reply ended too soon");
    if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) return status;
    if (receiver.progress() > before) {
      failures = 0;
      if (receiver.satisfied()) return Reply{.code = 206, .headers = {}, .location = {}};
      continue;
    }
    if (++failures >= options_.attempts) return Prefixed(Text("gave up after ", failures, " attempts"), status);

    const Seconds asked = reply.ok() ? std::max(RetryAfter(*reply), RateLimitWait(*reply)) : Seconds(0);
    if (asked > options_.longest_wait)
      return Prefixed(Text("told to wait ", asked.count(), " s, which is too long"), status);
    // Clients that failed together should not come back together.
    std::random_device random;
    const double factor = std::ldexp(std::uniform_real_distribution(1.0, 1.5)(random), std::min(failures - 1, 30));
    SPOOL_RETURN_IF_ERROR(
        Pause(std::max(asked, std::min<Seconds>(options_.first_wait * factor, options_.longest_wait))));
  }
}

}  // namespace spool::internal
