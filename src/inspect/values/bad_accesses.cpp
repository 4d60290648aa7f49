#include "inspect/values/bad_accesses.h"

#include "base/containers.h"
#include "base/text.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

class AccessChecker {
 public:
  AccessChecker(const Scope& scope, const FailureFacts& failure)
      : scope_(scope), evaluator_(scope, Reach::kExternal), failure_(failure) {}

  std::vector<BadAccess> run(const FramePlan& plan) {
    check_object();
    // These statements name an array that is not allocated yet, or its bounds to come.
    const bool allocates = scope_.call().is_fortran && (has_words(plan.source, "allocate") ||
                                                        has_words(plan.source, "ALLOCATE"));
    for (const Mention& mention : plan.on_line) {
      if (!allocates && !mention.is_declared)
        check_path(mention.path, mention.has_its_address_taken, mention.is_assigned);
    }
    for (const Expression& divisor : plan.divisors) {
      if (failure_.is_arithmetic) if_known([&] { check_divisor(divisor); });
    }
    if (any_of(found_, &BadAccess::is_the_fault))
      std::erase_if(found_, [](const BadAccess& each) { return !each.is_the_fault; });
    return std::move(found_);
  }

 private:
  using Kind = BadAccess::Kind;

  Variable read(const Expression& expression) const {
    return read_expression(evaluator_, expression, Thoroughness::kSummary);
  }

  void add(BadAccess access) {
    const auto is_same = [&](const BadAccess& each) { return each.base.name == access.base.name; };
    BadAccess* known = find_first(found_, is_same);
    if (known == nullptr) {
      found_.push_back(std::move(access));
    } else if (access.is_the_fault && !known->is_the_fault) {
      *known = std::move(access);
    }
  }

  bool faults_at(const Value& value) const {
    const auto start = value.place().address();
    const std::uint64_t size = value.type().is_only_declared() ? kPageSize : value.type().size;
    return start && failure_.fault && *failure_.fault - *start < std::max<std::uint64_t>(size, 1);
  }

  bool is_unmapped(Address address) const {
    const Mapping* mapping = scope_.call().process().memory().mapping_at(address);
    return mapping == nullptr || !mapping->readable;
  }

  // A method names its members without `this`.
  void check_object() {
    const Expression self{Expression::Kind::kName, "this", "this"};
    if (!scope_.call().is_fortran)
      if_known([&] { check_pointer(self, evaluator_.evaluate(self), nullptr); });
  }

  void check_path(const Expression& path, bool is_only_addressed, bool is_assigned) {
    if (path.kind != Expression::Kind::kName) check_path(path.operands.front(), false, true);
    if (path.kind != Expression::Kind::kName && !is_only_addressed)
      if_known([&] { check_step(path); });
    if_known([&] { check_whole(path, is_assigned || is_only_addressed); });
  }

  // A word may be a function, a macro or a type, and a variable may be optimized out.
  template <typename Check>
  static void if_known(Check check) {
    try {
      check();
    } catch (const Error&) {
      return;
    }
  }

  void check_divisor(const Expression& divisor) {
    if (evaluator_.plain(divisor).as_real() == 0)
      add({Kind::kZeroDivisor, read(divisor), {}, 0, true});
  }

  // A reference, an argument, or an array that is used as a whole. An assignment may allocate that.
  void check_whole(const Expression& path, bool is_assigned) {
    const Value value = evaluator_.evaluate(path);
    if (value.presence() != Value::Presence::kPresent && !is_assigned &&
        (failure_.fault || failure_.callee_met_null))
      return add({Kind::kAbsent, read(path)});
    if (failure_.callee_met_null && !is_assigned && value.kind() == Type::Kind::kPointer &&
        value.as_address().is_null())
      return add({Kind::kNull, read(path)});
    const auto address = path.operands.empty() ? value.place().address() : std::nullopt;
    if (address && failure_.freed && failure_.freed->contains(*address))
      add({Kind::kFreed, {path.source, Variable::Kind::kOther}, {}, 0, true});
  }

  void check_step(const Expression& path) {
    const Expression* written = path.operands.data();
    const bool is_at =
        path.kind == Expression::Kind::kCall && written->word == "at" && !written->operands.empty();
    if (is_at) written = written->operands.data();
    if (evaluator_.evaluate(*written).presence() != Value::Presence::kPresent)
      return add({Kind::kAbsent, read(*written)});
    const Value base = evaluator_.plain(*written);
    if (base.kind() == Type::Kind::kPointer) {
      check_pointer(*written, base, &path);
    } else if (base.kind() == Type::Kind::kArray && path.kind != Expression::Kind::kMember) {
      check_subscripts(*written, base, std::span(path.operands).subspan(1));
    }
  }

  // What the step reaches through the pointer; for a method, the whole object.
  Value target_of(const Value& pointer, const Expression* step) const {
    if (step != nullptr && step->kind == Expression::Kind::kSubscript)
      return pointer.pointee(evaluator_.plain(step->operands[1]).as_integer());
    const Value object = pointer.pointee();
    return step != nullptr && step->kind == Expression::Kind::kMember
               ? object.find_member(step->word).value_or(object)
               : object;
  }

  void check_pointer(const Expression& written, const Value& pointer, const Expression* step) {
    const Address address = pointer.as_address();
    if (failure_.freed && failure_.freed->contains(address))
      return add({Kind::kFreed, read(written), {}, 0, true});
    bool is_the_fault = false;
    try {
      const Value target = target_of(pointer, step);
      // An array in a record is reached at an element, and so anywhere in it.
      is_the_fault = faults_at(target) ||
                     (target.kind() == Type::Kind::kArray && faults_at(pointer.pointee()));
    } catch (const Error&) {
      is_the_fault = false;  // The pointer is still worth a look.
    }
    if (is_unmapped(address)) {
      add({address.is_null() ? Kind::kNull : Kind::kWild, read(written), {}, 0, is_the_fault});
    } else if (is_the_fault && step != nullptr && step->kind == Expression::Kind::kSubscript &&
               is_unmapped(*failure_.fault)) {
      add({Kind::kFarIndex, read(written), read(step->operands[1]), 0, true});
    }
  }

  void check_subscripts(const Expression& written, const Value& array,
                        std::span<const Expression> subscripts) {
    const std::vector<Dimension>& dimensions = array.dimensions();
    std::optional<BadAccess> access;
    Value element = array;
    for (std::size_t place = 0; place < std::min(subscripts.size(), dimensions.size()); ++place) {
      const bool is_range = subscripts[place].kind == Expression::Kind::kRange;
      const Dimension& along = dimensions[place];
      const bool may_go_on = array.type().die && along.count <= 1 &&
                             written.kind == Expression::Kind::kMember && !array.call().is_fortran;
      std::int64_t index = along.lower;
      for (const Expression& bound :
           is_range ? std::span(subscripts[place].operands) : subscripts.subspan(place, 1)) {
        index = evaluator_.plain(bound).as_integer();
        if (!access && along.count && !along.has(index) && !may_go_on)
          access = {
              Kind::kOutOfBounds, read(written), read(bound),
              dimensions.size() > 1 && array.call().is_fortran ? static_cast<int>(place) + 1 : 0};
      }
      element = element.element(0, index);
    }
    if (!access) return;
    access->is_the_fault =
        failure_.fault && element.place().address() &&
        *failure_.fault - *element.place().address() < std::max<std::uint64_t>(element.size(), 1);
    add(std::move(*access));
  }

  const Scope& scope_;
  Evaluator evaluator_;
  const FailureFacts& failure_;
  std::vector<BadAccess> found_;
};

}  // namespace

std::vector<BadAccess> find_bad_accesses(const Scope& scope, const FramePlan& plan,
                                         const FailureFacts& failure) {
  return AccessChecker(scope, failure).run(plan);
}

}  // namespace mpiwhy
