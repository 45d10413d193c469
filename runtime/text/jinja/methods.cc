// The methods of Python's str, list and dict.
#include <algorithm>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

// Python has these, so they hide a key of the same name and count as defined.
Value Unsupported(const Value& self, const Arguments& arguments) {
  FailUnsupported("the method '{}' of {} is not supported", arguments.callee, self.type_name());
}

template <Case kCase>
Value CaseMethod(const Value& self, const Arguments& arguments) {
  arguments.RequireEmpty();
  return ChangeCase(self.AsText(), kCase);
}

template <Side kSide>
Value StripMethod(const Value& self, const Arguments& arguments) {
  return Strip(self.AsText(), Parameters(arguments, {"chars"})[0], kSide);
}

template <Side kFrom>
Value SplitMethod(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"sep", "maxsplit"});
  return Split(self.AsText(), p[0], p.IntegerOr(1, -1), kFrom);
}

Value SplitLinesMethod(const Value& self, const Arguments& arguments) {
  return SplitLines(self.AsText(), Parameters(arguments, {"keepends"})[0].IsTrue());
}

template <Side kFrom>
Value Partition(const Value& self, const Arguments& arguments) {
  const Text& text = self.AsText();
  const List parts = Split(text, Parameters(arguments, {"sep"}, 1)[0].AsText(), 1, kFrom);
  if (parts.size() == 1) {
    const bool left = kFrom == Side::kLeft;
    return List({left ? text : Text(), Text(), left ? Text() : text}, List::kTuple);
  }
  const Text middle = text.Slice(parts[0].AsText().size(), text.size() - parts[1].AsText().size());
  return List({parts[0], middle, parts[1]}, List::kTuple);
}

Value ReplaceMethod(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"old", "new", "count"}, 2);
  return Replace(self.AsText(), p[0].AsText(), p[1].AsText(), p.IntegerOr(2, -1));
}

Value JoinMethod(const Value& self, const Arguments& arguments) {
  return Join(self.AsText(), Iterate(Parameters(arguments, {"iterable"}, 1)[0]));
}

Value FormatMethod(const Value& self, const Arguments& arguments) {
  return FormatWithBraces(self.AsText(), arguments);
}

bool HasAffix(const Text& text, const Text& affix, Side side) {
  Budget::SpendOnCopy(affix.size());
  return side == Side::kLeft ? text.view().starts_with(affix.view())
                             : text.view().ends_with(affix.view());
}

template <Side kSide>
Value HasAffixMethod(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"affix", "start", "end"}, 1);
  const Value window = GetSlice(self, p[1], p[2], {});
  const auto matches = [&](const Value& x) { return HasAffix(window.AsText(), x.AsText(), kSide); };
  const List* choices = p[0].list();
  return choices ? std::any_of(choices->begin(), choices->end(), matches) : matches(p[0]);
}

template <Side kSide>
Value RemoveAffix(const Value& self, const Arguments& arguments) {
  const Text& text = self.AsText();
  const Text affix = Parameters(arguments, {"affix"}, 1)[0].AsText();
  if (!HasAffix(text, affix, kSide)) return self;
  return kSide == Side::kLeft ? text.From(affix.size()) : text.Slice(0, text.size() - affix.size());
}

template <Side kFrom, bool kMustExist>
Value FindInText(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"sub", "start", "end"}, 1);
  const Text window = GetSlice(self, p[1], p[2], {}).AsText();
  const std::string_view needle = p[0].AsText().view();
  const size_t at =
      kFrom == Side::kLeft ? Find(window.view(), needle) : FindLast(window.view(), needle);
  if (at == kNotFound) {
    if (kMustExist) Fail("'{}' did not find the substring", arguments.callee);
    return int64_t{-1};
  }
  const std::string_view bytes = self.AsText().view();
  return CountCodePoints(bytes.substr(0, ByteOffset(bytes, p.IntegerOr(1, 0)) + at));
}

Value CountInText(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"sub", "start", "end"}, 1);
  const Value window = GetSlice(self, p[1], p[2], {});
  if (p[0].AsText().empty()) return Length(window) + 1;
  return Length(Split(window.AsText(), p[0], -1, Side::kLeft)) - 1;
}

template <Side kSide>
Value Justify(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"width", "fillchar"}, 1);
  const Text fill = p.Has(1) ? p[1].AsText() : Text(" ");
  if (Length(fill) != 1) Fail("'{}' needs one character to fill with", arguments.callee);
  return Pad(self.AsText(), p[0].AsInteger(), fill, kSide, p[0].AsInteger() % 2 == 1);
}

Value ZeroFill(const Value& self, const Arguments& arguments) {
  const Text& text = self.AsText();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(0, Parameters(arguments, {"width"}, 1)[0].AsInteger());
  return text.Slice(0, sign).Append(Pad(text.From(sign), width - sign, Text("0"), Side::kLeft));
}

template <bool (*... kClasses)(char32_t)>
Value ConsistsOf(const Value& self, const Arguments& arguments) {
  arguments.RequireEmpty();
  const std::string_view bytes = self.AsText().view();
  for (size_t i = 0; i < bytes.size();) {
    const char32_t c = NextCodePoint(bytes, i);
    if (!(kClasses(c) || ...)) return false;
  }
  return !bytes.empty();
}

template <bool (*kHasCase)(std::string_view)>
Value HasCase(const Value& self, const Arguments& arguments) {
  arguments.RequireEmpty();
  return kHasCase(self.AsText().view());
}

Value IndexInList(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"value"}, 1);
  for (const Value& item : *self.list()) {
    if (Equal(item, p[0])) return int64_t{&item - self.list()->begin()};
  }
  Fail("'index' did not find the value");
}

Value CountInList(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"value"}, 1);
  return int64_t{std::count_if(self.list()->begin(), self.list()->end(),
                               [&](const Value& item) { return Equal(item, p[0]); })};
}

Value Copy(const Value& self, const Arguments& arguments) {
  arguments.RequireEmpty();
  return self;
}

Value Get(const Value& self, const Arguments& arguments) {
  const Parameters p(arguments, {"key", "default"}, 1);
  const Value* found = self.AsDict().Find(p[0]);
  return found ? *found : p[1];
}

template <List::Kind kKind>
Value View(const Value& self, const Arguments& arguments) {
  arguments.RequireEmpty();
  return self.AsDict().View(kKind);
}

constexpr Builtin kTextMethods[] = {
    {"capitalize", CaseMethod<Case::kCapitalized>},
    {"casefold", Unsupported},
    {"center", Justify<Side::kBoth>},
    {"count", CountInText},
    {"encode", Unsupported},
    {"endswith", HasAffixMethod<Side::kRight>},
    {"expandtabs", Unsupported},
    {"find", FindInText<Side::kLeft, false>},
    {"format", FormatMethod},
    {"index", FindInText<Side::kLeft, true>},
    {"isalnum", ConsistsOf<IsLetter, IsDigit>},
    {"isalpha", ConsistsOf<IsLetter>},
    {"isdecimal", ConsistsOf<IsDigit>},
    {"isdigit", ConsistsOf<IsDigit>},
    {"islower", HasCase<IsLower>},
    {"isspace", ConsistsOf<IsSpace>},
    {"isupper", HasCase<IsUpper>},
    {"join", JoinMethod},
    {"ljust", Justify<Side::kRight>},
    {"lower", CaseMethod<Case::kLower>},
    {"lstrip", StripMethod<Side::kLeft>},
    {"partition", Partition<Side::kLeft>},
    {"removeprefix", RemoveAffix<Side::kLeft>},
    {"removesuffix", RemoveAffix<Side::kRight>},
    {"replace", ReplaceMethod},
    {"rfind", FindInText<Side::kRight, false>},
    {"rindex", FindInText<Side::kRight, true>},
    {"rjust", Justify<Side::kLeft>},
    {"rpartition", Partition<Side::kRight>},
    {"rsplit", SplitMethod<Side::kRight>},
    {"rstrip", StripMethod<Side::kRight>},
    {"split", SplitMethod<Side::kLeft>},
    {"splitlines", SplitLinesMethod},
    {"startswith", HasAffixMethod<Side::kLeft>},
    {"strip", StripMethod<Side::kBoth>},
    {"swapcase", Unsupported},
    {"title", CaseMethod<Case::kTitle>},
    {"translate", Unsupported},
    {"upper", CaseMethod<Case::kUpper>},
    {"zfill", ZeroFill},
};

constexpr Builtin kListMethods[] = {{"copy", Copy}, {"count", CountInList}, {"index", IndexInList}};

constexpr Builtin kDictMethods[] = {
    {"copy", Copy},
    {"fromkeys", Unsupported},
    {"get", Get},
    {"items", View<List::kItems>},
    {"keys", View<List::kKeys>},
    {"values", View<List::kValues>},
};

// The sandbox makes these undefined, even where a dict has such a key.
constexpr std::string_view kDictMutators[] = {"clear", "pop", "popitem", "setdefault", "update"};

}  // namespace

std::optional<Value> FindMethod(const Value& self, const Text& name) {
  Function::Body method = nullptr;
  if (self.text()) method = FindIn(kTextMethods, name.view());
  if (self.list()) method = FindIn(kListMethods, name.view());
  if (self.dict()) {
    if (std::ranges::count(kDictMutators, name.view()) > 0) return Undefined{name};
    method = FindIn(kDictMethods, name.view());
  }
  return method ? std::optional(Function::Make(method, self)) : std::nullopt;
}

}  // namespace ropewalk::jinja
