#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/codegen/c_names.h>

#include <absl/strings/ascii.h>

#include <algorithm>

namespace spool::internal {
namespace {

// The characters that C99 promises to tell apart in a name, less room for what is added to it.
constexpr size_t kMaxNameLength = 48;

constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
    "co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype "
    "default "
    "delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int linux "
    "long "
    "main mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast std struct switch "
    "template this thread_local throw true try typedef typeid typename typeof union unix unsigned using virtual void "
    "volatile wchar_t while xor xor_eq ";

// A program that defines one of these replaces it, and compilers know many of them without any header.
constexpr std::string_view kLibraryNames =
    " INFINITY NAN NULL abort abs alloca assert atexit bcmp bcopy bzero calloc close double_t errno exit ffs float_t "
    "fpclassify fprintf fputc fputs free fwrite getc index isalnum isalpha isascii isblank iscntrl isdigit isfinite "
    "isgraph isgreater isgreaterequal isless islessequal islessgreater islower isnormal isprint ispunct isspace "
    "isunordered isupper isxdigit labs llabs malloc math_errhandling memchr memcmp memcpy memmove memset open printf "
    "putc putchar puts rand random read realloc rindex scanf signgam snprintf sprintf sscanf strcat strchr strcmp "
    "strcpy "
    "strdup strlen strncmp strncpy strstr time tolower toupper write ";

// Each has a form for float and one for long double too.
constexpr std::string_view kMathFunctions =
    " acos acosh asin asinh atan atan2 atanh cabs carg cbrt ceil cexp cimag clog conj copysign cos cosh cpow creal "
    "csqrt "
    "drem erf erfc exp exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb isinf isnan "
    "j0 "
    "j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nexttoward "
    "pow "
    "remainder remquo rint round scalb scalbln scalbn signbit significand sin sincos sinh sqrt tan tanh tgamma trunc "
    "y0 y1 "
    "yn ";

bool Lists(std::string_view list, const std::string& name) {
  return list.find(" " + name + " ") != std::string_view::npos;
}

bool IsTaken(const std::string& name) {
  const bool has_suffix = name.ends_with('f') || name.ends_with('l');
  return Lists(kKeywords, name) || Lists(kLibraryNames, name) || Lists(kMathFunctions, name) ||
         (has_suffix && Lists(kMathFunctions, name.substr(0, name.size() - 1))) || name.starts_with("M_") ||
         name.starts_with("FP_") || name.starts_with("MATH_") || name.starts_with("HUGE_VAL");
}

}  // namespace

absl::Status CheckCName(const std::string& name) {
  if (name.empty() || !absl::ascii_isalpha(name[0]) || CNameFrom(name) != name) {
    return Invalid("the name ", Quoted(name), " must be a letter and then letters, digits and underscores, ",
                   kMaxNameLength, " at most");
  }
  return IsTaken(name) ? Invalid("the name ", Quoted(name), " already has a meaning in C or C++") : absl::OkStatus();
}

std::string CNameFrom(std::string_view text) {
  std::string name(text.substr(0, kMaxNameLength));
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return name;
}

}  // namespace spool::internal
