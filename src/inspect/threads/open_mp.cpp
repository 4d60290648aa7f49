#include "inspect/threads/open_mp.h"

#include <algorithm>

#include "base/containers.h"
#include "inspect/threads/entered_call.h"
#include "known/runtimes.h"

namespace mpiwhy {
namespace {

struct Member {
  Thread* thread = nullptr;
  bool is_worker = false;
  bool leads_region = false;
  bool is_at_barrier = false;
  std::size_t caller_depth = 0;  // past the last frame, if none is the program's
};

std::optional<Member> as_team_member(Code& code, const Snapshot& snapshot,
                                     std::span<const UnwoundFrame> frames, Thread& thread) {
  const auto is_open_mp = [&](const UnwoundFrame& each) {
    const LoadedModule* module = code.process().module_at(each.site());
    return module != nullptr && snapshot.modules[module->index].is_open_mp();
  };
  const auto is_own = [&](const UnwoundFrame& each) {
    const LoadedModule* module = code.process().module_at(each.site());
    if (module == nullptr) return true;
    const Module& described = snapshot.modules[module->index];
    return !described.is_open_mp() && !described.is_system_runtime() && module->path != "[vdso]";
  };
  const auto first = std::find_if(frames.begin(), frames.end(), is_open_mp);
  if (first == frames.end()) return std::nullopt;
  const Module* starter = thread.start ? snapshot.module_of(*thread.start) : nullptr;
  const auto own = std::find_if(frames.begin(), frames.end(), is_own);
  Member member{&thread, starter != nullptr && starter->is_open_mp()};
  member.caller_depth = own - frames.begin();

  bool waits_otherwise = false;
  bool has_arrived = own == frames.end() && member.is_worker;
  for (std::size_t depth = first - frames.begin(); depth < frames.size(); ++depth) {
    if (!is_open_mp(frames[depth])) continue;
    const bool is_entry = depth + 1 == frames.size() || !is_open_mp(frames[depth + 1]);
    const auto entered = [&](NameTest test) {
      return find_entered_call(code, frames, depth, test, is_entry).has_value();
    };
    const bool is_region = entered(is_open_mp_region);
    member.leads_region = member.leads_region || is_region;
    if (depth > member.caller_depth) continue;
    has_arrived = has_arrived || is_region || entered(is_open_mp_barrier);
    waits_otherwise = waits_otherwise || entered(is_other_open_mp_wait);
  }
  member.is_at_barrier = has_arrived && !waits_otherwise;
  return member.is_worker || member.leads_region ? std::optional(member) : std::nullopt;
}

}  // namespace

void find_open_mp_waits(Code& code, const std::vector<UnwoundStack>& stacks, Snapshot& snapshot) {
  if (find_first(snapshot.modules, [](const Module& each) { return each.is_open_mp(); }) == nullptr)
    return;
  std::vector<Member> members;
  for (std::size_t index = 0; index < stacks.size(); ++index) {
    if (const auto member =
            as_team_member(code, snapshot, stacks[index].frames, snapshot.threads[index]))
      members.push_back(*member);
  }
  const auto teams = std::count_if(members.begin(), members.end(),
                                   [](const Member& each) { return each.leads_region; });
  std::vector<int> late;
  for (const Member& member : members) {
    if (!member.is_at_barrier) late.push_back(member.thread->tid);
  }
  for (const Member& member : members) {
    if (!member.is_at_barrier) continue;
    Wait& wait = member.thread->wait.emplace(Wait{Wait::Kind::kOpenMp});
    wait.caller_depth = member.caller_depth;
    const bool is_in_program =
        member.caller_depth < stacks[member.thread - snapshot.threads.data()].frames.size();
    // With several teams, the stacks do not say who is in which.
    if (teams == 1 && !late.empty()) {
      wait.owner = late.front();
      if (late.size() > 1) wait.detail = fmt::format("{} have not arrived", late.size());
    } else if (!is_in_program) {
      member.thread->role = Thread::Role::kOtherHelper;
    } else {
      wait.timed = late.empty();  // All have arrived, so it is about to end.
    }
  }
}

}  // namespace mpiwhy
