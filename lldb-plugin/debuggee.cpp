#include "debuggee.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <lldb/API/SBData.h>
#include <lldb/API/SBError.h>
#include <lldb/API/SBExpressionOptions.h>
#include <lldb/API/SBFileSpec.h>
#include <lldb/API/SBFrame.h>
#include <lldb/API/SBModule.h>
#include <lldb/API/SBThread.h>
#include <lldb/API/SBType.h>
#include <lldb/API/SBValue.h>

#include <array>
#include <climits>
#include <csignal>

#include "arch/host_names.h"
#include "base/containers.h"
#include "base/text.h"
#include "mapped_core.h"

namespace mpiwhy {
namespace {

constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGSYS};

std::string path_of(const lldb::SBFileSpec& file) {
  std::array<char, PATH_MAX> path{};
  file.GetPath(path.data(), path.size());
  return path.data();
}

bool is_core(lldb::SBProcess& process) {
  const char* plugin = process.GetPluginName();
  return plugin != nullptr && std::string_view(plugin) == "elf-core";
}

int stop_signal(lldb::SBThread& thread) {
  if (thread.GetStopReason() != lldb::eStopReasonSignal) return 0;
  return static_cast<int>(thread.GetStopReasonDataAtIndex(0));
}

std::string thread_fields(lldb::SBThread thread) {
  std::string fields = fmt::format("tid={}", thread.GetThreadID());
  lldb::SBFrame frame = thread.GetFrameAtIndex(0);
  const auto add_register = [&](const std::string& name) {
    lldb::SBError error;
    const std::uint64_t value = frame.FindRegister(name.c_str()).GetValueAsUnsigned(error);
    if (error.Success()) fields += fmt::format(" {}={}", name, value);
  };
  for (const std::string_view name : kHostNames.general) add_register(std::string(name));
  add_register(std::string(kHostNames.thread_pointer));
  std::vector<std::string> floats;
  for (lldb::SBError error; floats.size() < kHostNames.vector_count && error.Success();) {
    const std::string name = fmt::format("{}{}", kHostNames.vector_prefix, floats.size());
    floats.push_back(
        std::to_string(frame.FindRegister(name.c_str()).GetData().GetUnsignedInt64(error, 0)));
    if (error.Success() && floats.size() == kHostNames.vector_count)
      fields += " floats=" + join(floats, ",");
  }
  if (const int signal = stop_signal(thread); signal != 0) {
    fields += fmt::format(" signal={}", signal);
    lldb::SBValue info = thread.GetSiginfo();
    lldb::SBValue code = info.GetChildMemberWithName("si_code");
    lldb::SBValue detail = info.GetValueForExpressionPath("._sifields._sigfault.si_addr");
    if (code.IsValid() && detail.IsValid()) {
      fields +=
          fmt::format(" code={} detail={}", code.GetValueAsSigned(), detail.GetValueAsUnsigned());
    }
  }
  return fields;
}

std::string selected_frame_fields(lldb::SBThread thread) {
  const lldb::SBFrame frame = thread.GetSelectedFrame();
  const std::uint32_t number = frame.GetFrameID();
  std::uint32_t inlined = 0;
  while (inlined < number && thread.GetFrameAtIndex(number - inlined - 1).IsInlined()) ++inlined;
  // LLDB gives the host of an inlined call the address where that call begins, not the real pc.
  const lldb::SBFrame real = thread.GetFrameAtIndex(number - inlined);
  return fmt::format("{} {} {} {} {}", thread.GetThreadID(), number, real.GetPC(), real.GetSP(),
                     inlined);
}

}  // namespace

Debuggee::Debuggee(lldb::SBDebugger debugger)
    : target_(debugger.GetSelectedTarget()), process_(target_.GetProcess()) {}

bool Debuggee::is_stopped() {
  const lldb::StateType state = process_.GetState();
  return state == lldb::eStateStopped || state == lldb::eStateCrashed;
}

std::string Debuggee::core_path() {
  // SBProcess::GetCoreFile is new in LLDB 19, and linking it would keep this plugin out of 18.
  using GetCoreFile = lldb::SBFileSpec (*)(lldb::SBProcess*);
  const auto function =
      reinterpret_cast<GetCoreFile>(dlsym(RTLD_DEFAULT, "_ZN4lldb9SBProcess11GetCoreFileEv"));
  if (function != nullptr) return path_of(function(&process_));
  lldb::SBThread thread = process_.GetThreadAtIndex(0);
  return find_mapped_core(thread.GetThreadID(), thread.GetFrameAtIndex(0).GetSP());
}

std::vector<Message> Debuggee::describe() {
  const lldb::StateType state = process_.GetState();
  if (!process_.IsValid() || state == lldb::eStateExited || state == lldb::eStateDetached)
    return {};
  std::vector<Message> messages = {{"debugger", "lldb"}};
  if (is_core(process_)) {
    const std::string core = core_path();
    if (core.empty())
      return {
          {"error", "this LLDB does not say which core is open; run 'mpiwhy CORE' in the shell"}};
    messages.push_back({"core", core});
    for (std::uint32_t i = 0; i < target_.GetNumModules(); ++i) {
      messages.push_back({"file", path_of(target_.GetModuleAtIndex(i).GetFileSpec())});
    }
  } else {
    messages.push_back({"pid", std::to_string(process_.GetProcessID())});
    for (std::uint32_t i = 0; is_stopped() && i < process_.GetNumThreads(); ++i) {
      messages.push_back({"thread", thread_fields(process_.GetThreadAtIndex(i))});
    }
  }
  if (is_stopped())
    messages.push_back({"frame", selected_frame_fields(process_.GetSelectedThread())});
  append(messages, others_held());
  return messages;
}

std::vector<Message> Debuggee::others_held() {
  std::vector<Message> messages;
  lldb::SBDebugger debugger = target_.GetDebugger();
  for (std::uint32_t index = 0; index < debugger.GetNumTargets(); ++index) {
    lldb::SBProcess other = debugger.GetTargetAtIndex(index).GetProcess();
    if (other.GetTarget() == target_ || other.GetState() != lldb::eStateStopped || is_core(other))
      continue;
    messages.push_back({"held", std::to_string(other.GetProcessID())});
    for (std::uint32_t i = 0; i < other.GetNumThreads(); ++i)
      messages.push_back({"thread", thread_fields(other.GetThreadAtIndex(i))});
  }
  return messages;
}

std::string Debuggee::read(std::uint64_t address, std::uint64_t size) {
  std::string bytes(size, '\0');
  lldb::SBError error;
  bytes.resize(process_.ReadMemory(address, bytes.data(), bytes.size(), error));
  return bytes;
}

Message Debuggee::evaluate(const std::string& expression) {
  lldb::SBExpressionOptions options;
  options.SetAllowJIT(false);
  options.SetSuppressPersistentResult(true);
  lldb::SBValue value = process_.GetSelectedThread().GetSelectedFrame().EvaluateExpression(
      expression.c_str(), options);
  lldb::SBError error = value.GetError();
  if (error.Success()) {
    const bool is_scalar =
        (value.GetType().GetTypeFlags() & (lldb::eTypeIsInteger | lldb::eTypeIsPointer)) != 0;
    const std::uint64_t number =
        is_scalar ? value.GetValueAsUnsigned(error) : value.GetLoadAddress();
    if (error.Success() && (is_scalar || number != LLDB_INVALID_ADDRESS))
      return {"value", std::to_string(number)};
  }
  return {"error",
          error.GetCString() != nullptr ? error.GetCString() : "it is no pointer or number"};
}

Message Debuggee::call(const std::string& request) {
  enum Field : std::size_t { kTid, kMilliseconds, kFunction, kScratch, kArgument };
  const auto fields = split(request, " ");
  const auto number = [&](Field field) { return parse_number(fields.at(field)).value(); };
  lldb::SBExpressionOptions options;
  options.SetLanguage(lldb::eLanguageTypeC_plus_plus);
  options.SetSuppressPersistentResult(true);
  options.SetTimeoutInMicroSeconds(number(kMilliseconds) * 1000);
  options.SetTryAllThreads(false);
  options.SetIgnoreBreakpoints(true);
  options.SetUnwindOnError(true);
  options.SetTrapExceptions(false);

  std::array<std::uint64_t, 2> words{};
  const std::string saved = read(number(kScratch), sizeof words);
  if (saved.size() != sizeof words) return {"error", "its stack cannot be read"};
  lldb::SBError ignored;
  process_.WriteMemory(number(kScratch), words.data(), sizeof words, ignored);
  const std::string expression =
      fmt::format("((int (*)(long, long, long)) {})({}, {}, {})", fields.at(kFunction),
                  fields.at(kArgument), fields.at(kArgument + 1), fields.at(kArgument + 2));
  lldb::SBValue value = process_.GetThreadByID(number(kTid))
                            .GetFrameAtIndex(0)
                            .EvaluateExpression(expression.c_str(), options);
  const std::int64_t result = value.GetValueAsSigned();
  process_.ReadMemory(number(kScratch), words.data(), sizeof words, ignored);
  process_.WriteMemory(number(kScratch), saved.data(), saved.size(), ignored);
  const lldb::SBError error = value.GetError();
  if (error.Fail())
    return {"error", error.GetCString() != nullptr ? error.GetCString() : "it failed"};
  return {"value", fmt::format("{} {} {}", result, words[0], words[1])};
}

bool Debuggee::is_at_fatal_signal() {
  // While a stop is being handled, the selected thread may still be the previous one.
  for (std::uint32_t i = 0; i < process_.GetNumThreads(); ++i) {
    lldb::SBThread thread = process_.GetThreadAtIndex(i);
    if (contains(kFatalSignals, stop_signal(thread))) return true;
  }
  return false;
}

}  // namespace mpiwhy
