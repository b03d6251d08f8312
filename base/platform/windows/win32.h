// The Windows API, and its errors as statuses.
#pragma once

#include <absl/status/status.h>

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

namespace spool::internal {

// Where the C library has the same error, it has the same code and words.
absl::Status WindowsError(DWORD error = GetLastError());

inline absl::Status Succeeded(BOOL result) { return result != 0 ? absl::OkStatus() : WindowsError(); }

}  // namespace spool::internal
