// WebClient: makes requests until it has an answer, through redirects and failures that may pass.
#pragma once

#include <spool/plugin/remote.h>
#include <spool/plugin/remote/transfer.h>

namespace spool::internal {

class WebClient {
 public:
  // Fills in the options' defaults from the environment.
  explicit WebClient(RemoteOptions options);

  // Gives `receiver` the body of the file at `path`. The last reply is a success, or else says that the range does not
  // exist.
  absl::StatusOr<Reply> Get(const std::string& path, Receiver& receiver);

 private:
  absl::StatusOr<std::string> UrlOf(const std::string& path) const;
  absl::StatusOr<Reply> FollowRedirects(const std::string& path, Receiver& receiver);

  RemoteOptions options_;
  Connections connections_;
};

// Seconds since 1970, from a date in a header. -1 if it is none.
int64_t HttpDate(const std::string& text);

}  // namespace spool::internal
