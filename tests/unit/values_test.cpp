// Reading source text, and comparing variables across ranks.
#include <gmock/gmock.h>

#include "diagnose/diagnosis.h"
#include "diagnose/values/differences.h"
#include "inspect/values/frame_plan.h"
#include "report/report.h"

namespace mpiwhy {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Texts = std::vector<std::string>;

Texts paths_in(std::string_view code, Syntax syntax) {
  Texts paths;
  for (const Mention& each : mentions_in(code, syntax)) paths.push_back(each.path.source);
  return paths;
}

TEST(Mentions, AreWholePathsAndWhatIsInTheirSubscripts) {
  EXPECT_THAT(paths_in(R"(if (n) *out = a->b[i + 1].c * *p + f("x.y", q[k++]);)", Syntax::kC),
              ElementsAre("n", "*out", "a->b[i + 1].c", "i", "*p", "f", "q", "k"));
  EXPECT_THAT(paths_in("T%u(i, 1:n) = 1.d0*w", Syntax::kFortran),
              ElementsAre("T%u(i, 1:n)", "i", "n", "w"));
}

TEST(SourceFile, AStatementHasItsOtherLinesAndNoComments) {
  const SourceFile in_c("a = 1; /* x\n y */ f(b, // z\n  \"//\");\nc = 2;\n", Language::kC);
  EXPECT_EQ(in_c.statement_at(3), "f(b, \"//\");");
  EXPECT_EQ(in_c.statement_at(4), "c = 2;");
  EXPECT_EQ(in_c.statement_at(99), "");
  const SourceFile branch("if (a)\n  *b = c[i]\n    % n;\nelse\n  f();\n", Language::kC);
  EXPECT_EQ(branch.statement_at(2), "*b = c[i] % n;");
  EXPECT_EQ(branch.statement_at(5), "f();");
  EXPECT_EQ(SourceFile("x = 'a!' // & ! y\r\n  & b\r\n", Language::kFortran).statement_at(1),
            "x = 'a!' // b");
  EXPECT_EQ(
      SourceFile("c note\n      x = a +\n     1 b\n", Language::kFortran, true).statement_at(3),
      "x = a + b");
}

TEST(FramePlan, AVariableThatNoLineHasSetIsNotCompared) {
  const SourceFile file(
      "void f(int n) {\n int it = 0, sum, done;\n done = 0;\n while (it < n)\n  reduce(&sum);\n "
      "int later = 1;\n}\n",
      Language::kC);
  const FramePlan plan = plan_frame(
      {Syntax::kC, 1, 5, {{"n", 1, true}, {"it", 2}, {"sum", 2}, {"done", 2}, {"later", 6}}}, file);
  std::map<std::string, Variable::Role> roles;
  for (const PlannedVariable& each : plan.variables) roles[each.expression.source] = each.role;
  EXPECT_EQ(roles.at("it"), Variable::Role::kInCondition);
  EXPECT_EQ(roles.at("done"), Variable::Role::kInUse);
  EXPECT_EQ(roles.at("sum"), Variable::Role::kUnset);
  EXPECT_EQ(roles.at("later"), Variable::Role::kUnset);
}

// Each rank has one variable, x, with this value.
Diagnosis job_with_numbers(const Texts& numbers) {
  Diagnosis job;
  for (const std::string& number : numbers) {
    Variable variable{"x",
                      number.find_first_of(".n") == std::string::npos ? Variable::Kind::kInteger
                                                                      : Variable::Kind::kReal,
                      number};
    if (number == "nan") variable.first_nan = "";
    Snapshot process;
    process.rank = static_cast<int>(job.processes.size());
    process.values = Values{{{1, "solve()", "a.c", 3, "", "", {variable}}}, {}, Printed{variable}};
    job.processes.push_back(std::move(process));
  }
  return job;
}

Texts differences_of_first(const Texts& numbers) {
  const Diagnosis job = job_with_numbers(numbers);
  return differences_of(job, {0}, job.processes[0].values->frames);
}

TEST(Differences, OnlyWhatSetsTheBlamedRankApartIsListed) {
  EXPECT_THAT(differences_of_first({"7", "8", "8"}),
              ElementsAre("`x` is 7 on rank 0, and 8 on ranks 1-2"));
  EXPECT_THAT(differences_of_first({"-5", "99", "100", "101"}),
              ElementsAre("`x` is -5 on rank 0, and 99 to 101 on ranks 1-3"));
  EXPECT_THAT(differences_of_first({"nan", "0.5", "0.25"}),
              ElementsAre("`x` is NaN on rank 0, and 0.25 to 0.5 on ranks 1-2"));
  for (const Texts& alike : {Texts{"8", "8", "8"}, Texts{"0", "1"}, Texts{"0", "10", "20", "30"},
                             Texts{"7", "7", "8", "8"}, Texts{"0.5", "0.75"}})
    EXPECT_THAT(differences_of_first(alike), IsEmpty()) << alike[1];
}

TEST(PrintView, OfManyNumbersItShowsTheRangeAndTheOddOnes) {
  Texts numbers;
  for (int rank = 0; rank < 1000; ++rank)
    numbers.push_back(std::to_string(rank == 700 ? -9000 : rank));
  numbers[800] = "nan";
  EXPECT_THAT(render_print(job_with_numbers(numbers), {}),
              AllOf(HasSubstr("999 different numbers, from -9000 (rank 700) to 999 (rank 999).\n  "
                              "rank 800  nan\n  rank 700  -9000\n"),
                    HasSubstr("and 984 more values"), Not(HasSubstr("rank 500"))));
}

}  // namespace
}  // namespace mpiwhy
