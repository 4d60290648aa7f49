// Lays out the folded wait-for graph, and draws it. Waits run from left to right, and round a cycle
// clockwise.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "report/document.h"
#include "report/html/sections.h"
#include "report/views/wait_picture.h"

namespace mpiwhy::html {
namespace {

using Arrow = WaitPicture::Arrow;
using Box = WaitPicture::Box;

// In pixels.
constexpr double kWidth = 250;
constexpr double kHeight = 70;
constexpr double kAcross = kWidth + 64;
constexpr double kDown = kHeight + 46;
constexpr double kMargin = 30;
constexpr double kClearance = 5;

// As many as fit a box in the widest of the usual fonts.
constexpr std::size_t kTitleLetters = 24;
constexpr std::size_t kLineLetters = 29;

struct Point {
  double x = 0;
  double y = 0;
};

// One box, or those of a cycle, with their centres in a grid of its own.
struct Block {
  std::vector<std::pair<std::size_t, Point>> boxes;
  double columns = 1;
  double rows = 1;
};

Block block_of(const std::vector<std::size_t>& boxes) {
  constexpr std::size_t kMaxInTwoRows = 6;
  const std::size_t count = boxes.size();
  const std::size_t out = count <= 2 ? count : (count + 1) / 2;  // the others lead back
  const auto length = static_cast<double>(out);
  const bool is_upright = count > kMaxInTwoRows;
  Block block{{}, is_upright ? 2 : length, is_upright ? length : count > 2 ? 2.0 : 1.0};
  for (std::size_t i = 0; i < count; ++i) {
    const double along = i < out ? static_cast<double>(i)
                                 : static_cast<double>(count - 1 - i) + (count % 2 == 1 ? 0.5 : 0);
    const double side = i < out ? 0 : 1;
    block.boxes.emplace_back(boxes[i], is_upright ? Point{1 - side, along} : Point{along, side});
  }
  return block;
}

class Drawing {
 public:
  explicit Drawing(const WaitPicture& picture) : picture_(picture), centres_(picture.boxes.size()) {
    std::map<std::size_t, std::vector<std::size_t>> cycles;
    std::map<std::size_t, std::vector<Block>, std::greater<>> columns;  // by depth
    for (std::size_t i = 0; i < picture.boxes.size(); ++i) {
      if (const auto cycle = picture.boxes[i].cycle) cycles[*cycle].push_back(i);
    }
    for (std::size_t i = 0; i < picture.boxes.size(); ++i) {
      const Box& box = picture.boxes[i];
      if (!box.cycle) columns[box.depth].push_back(block_of({i}));
      if (box.cycle && cycles[*box.cycle].front() == i)
        columns[box.depth].push_back(block_of(cycles[*box.cycle]));
    }
    const auto rows_of = [](const std::vector<Block>& blocks) {
      double rows = 0;
      for (const Block& block : blocks) rows += block.rows;
      return rows;
    };
    double rows = 0;
    for (const auto& [depth, blocks] : columns) rows = std::max(rows, rows_of(blocks));
    double column = 0;
    for (const auto& [depth, blocks] : columns) {
      double row = (rows - rows_of(blocks)) / 2;
      double widest = 0;
      for (const Block& block : blocks) {
        for (const auto& [box, at] : block.boxes) {
          centres_[box] = {kMargin + kWidth / 2 + (column + at.x) * kAcross,
                           kMargin + kHeight / 2 + (row + at.y) * kDown};
        }
        row += block.rows;
        widest = std::max(widest, block.columns);
      }
      column += widest;
    }
    size_ = {2 * kMargin + kWidth + (column - 1) * kAcross,
             2 * kMargin + kHeight + (rows - 1) * kDown};
  }

  void draw(Markup& markup) const {
    markup.add(
        "<svg class='graph{2}' viewBox='0 0 {0:.0f} {1:.0f}' width={0:.0f} height={1:.0f} "
        "role=group aria-label='The wait-for graph'><defs>",
        size_.x, size_.y,
        size_.x > 2 * kAcross + kMargin ? " wide"
        : size_.x > kAcross             ? " pair"
                                        : "");
    for (const std::string_view kind : {"plain", "deadlock"}) {
      markup.add(
          "<marker id={0}-head class={0} viewBox='0 0 10 10' refX=8 refY=5 markerWidth=11 "
          "markerHeight=11 markerUnits=userSpaceOnUse orient=auto>"
          "<path d='M0 0L10 5L0 10z'/></marker>",
          kind);
    }
    markup.add("</defs>\n");
    for (const Arrow& arrow : picture_.arrows) draw(markup, arrow);
    for (std::size_t i = 0; i < picture_.boxes.size(); ++i)
      draw(markup, picture_.boxes[i], centres_[i]);
    markup.add("</svg>");
  }

 private:
  // A quadratic Bezier curve.
  struct Curve {
    Point start;
    Point control;
    Point end;

    // With `a` equal to `b`, its point there; otherwise the control point of the part between them.
    Point blossom(double a, double b) const {
      const double first = (1 - a) * (1 - b);
      const double last = a * b;
      const double middle = 1 - first - last;
      return {first * start.x + middle * control.x + last * end.x,
              first * start.y + middle * control.y + last * end.y};
    }
    Point at(double part) const { return blossom(part, part); }
  };

  static constexpr int kSteps = 400;
  static constexpr double kStep = 1.0 / kSteps;

  bool is_in(std::size_t box, Point point) const {
    return std::abs(point.x - centres_[box].x) < kWidth / 2 + kClearance &&
           std::abs(point.y - centres_[box].y) < kHeight / 2 + kClearance;
  }

  // How much of the curve is hidden behind other boxes, or outside the picture.
  int hidden_steps(const Arrow& arrow, const Curve& curve) const {
    int hidden = 0;
    for (int step = 0; step < kSteps; step += 4) {
      const Point point = curve.at(step * kStep);
      if (point.x < 0 || point.y < 0 || point.x > size_.x || point.y > size_.y) ++hidden;
      for (std::size_t box = 0; box < centres_.size(); ++box) {
        if (box != arrow.from && box != arrow.to && is_in(box, point)) ++hidden;
      }
    }
    return hidden;
  }

  // The straightest of the least hidden curves. Two opposite arrows each bend to their left.
  Curve route(const Arrow& arrow) const {
    const Point from = centres_[arrow.from];
    const Point to = centres_[arrow.to];
    const double length = std::hypot(to.x - from.x, to.y - from.y);
    const auto is_reverse = [&](const Arrow& each) {
      return each.from == arrow.to && each.to == arrow.from;
    };
    const bool has_reverse = any_of(picture_.arrows, is_reverse);
    std::optional<std::pair<int, Curve>> best;
    for (const double bend : {0, 34, -34, 80, -80, 120, -120, 200, -200, 300, -300}) {
      if (has_reverse && bend <= 0) continue;
      const Curve curve{from,
                        {(from.x + to.x) / 2 + bend * (to.y - from.y) / length,
                         (from.y + to.y) / 2 - bend * (to.x - from.x) / length},
                        to};
      const int hidden = hidden_steps(arrow, curve);
      if (!best || hidden < best->first) best = {hidden, curve};
    }
    double first = 0;
    double last = 1;
    const Curve& curve = best->second;
    while (is_in(arrow.from, curve.at(first))) first += kStep;
    while (is_in(arrow.to, curve.at(last))) last -= kStep;
    return {curve.at(first), curve.blossom(first, last), curve.at(last)};
  }

  void draw(Markup& markup, const Arrow& arrow) const {
    const std::string_view kind = arrow.is_in_deadlock ? "deadlock" : "plain";
    markup.add("<path class='arrow {0}{1}' marker-end='url(#{0}-head)' ", kind,
               arrow.is_loose ? " loose" : "");
    if (arrow.from == arrow.to) {
      const Point centre = centres_[arrow.from];
      markup.add("d='M{:.0f} {:.0f}c8 30-52 30-46 0'>", centre.x - kWidth / 4,
                 centre.y + kHeight / 2 + 3);
    } else {
      const auto [start, control, end] = route(arrow);
      markup.add("d='M{:.0f} {:.0f}Q{:.0f} {:.0f} {:.0f} {:.0f}'>", start.x, start.y, control.x,
                 control.y, end.x, end.y);
    }
    markup.add("<title>{}: waiting for {}</title></path>\n", picture_.boxes[arrow.from].who,
               arrow.from == arrow.to ? "one of the same" : picture_.boxes[arrow.to].who);
  }

  static void draw(Markup& markup, const Box& box, Point centre) {
    markup.add("<g class='box {}{}' transform='translate({:.0f} {:.0f})'><title>{} {} {}</title>",
               class_of(box.activity.state), box.is_blamed ? " blamed" : "", centre.x - kWidth / 2,
               centre.y - kHeight / 2, box.who, box.activity.words, box.place);
    markup.add("<rect class=frame width={} height={} rx=10 />", kWidth, kHeight);
    markup.add("<rect class=chip x=11 y=23 width=24 height=24 rx=6 />");
    markup.add("<text class=letter x=23 y=40>{}</text>", letter_of(box.activity.state));
    constexpr int kLineHeight = 18;
    const int y = 22 + (box.place.empty() ? kLineHeight / 2 : 0) +
                  (box.activity.words.empty() ? kLineHeight / 2 : 0);
    markup.add("<text class=who x=45 y={}>{}</text>", y, shortened(box.title, kTitleLetters));
    markup.add("<text x=45 y={}>{}</text>", y + kLineHeight,
               shortened(box.activity.words, kLineLetters));
    // A place ends with its file and line, which say more than half a function's name.
    const std::size_t start = box.place.size() > kLineLetters ? box.place.rfind(' ') + 1 : 0;
    markup.add("<text class=place x=45 y={}>{}</text>", y + 2 * kLineHeight,
               shortened(std::string_view(box.place).substr(box.place.ends_with(')') ? 0 : start),
                         kLineLetters));
    if (box.is_blamed) {
      markup.add("<rect class=pill x={} y=-9 width=70 height=18 rx=9 />", kWidth - 82);
      markup.add("<text class=pill x={} y=4>to blame</text>", kWidth - 47);
    }
    markup.add("</g>\n");
  }

  const WaitPicture& picture_;
  std::vector<Point> centres_;
  Point size_;
};

}  // namespace

Markup waits_section(const Diagnosis& job, const std::vector<RankEntry>& entries) {
  const WaitPicture picture = picture_waits(job, entries);
  Markup markup;
  if (picture.boxes.empty()) return markup;
  markup.add("<figure class=card><div class=scrolls tabindex=0>");
  Drawing(picture).draw(markup);
  markup.add("</div><figcaption>An arrow points at who is waited for.");
  if (any_of(picture.arrows, &Arrow::is_in_deadlock)) markup.add(" Thick red ones close a cycle.");
  if (any_of(picture.arrows, &Arrow::is_loose))
    markup.add(" A dashed one is not certain, or another rank may end that wait.");
  if (any_of(picture.arrows, [](const Arrow& each) { return each.from == each.to; }))
    markup.add(" A loop is a wait within its box.");
  if (picture.boxes_left_out != 0)
    markup.add(" Left out: {}.", counted(picture.boxes_left_out, "smaller group"));
  markup.add("</figcaption></figure>\n");
  return markup;
}

}  // namespace mpiwhy::html
