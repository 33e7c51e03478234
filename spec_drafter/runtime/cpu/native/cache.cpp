#include "cache.h"

#include <algorithm>
#include <stdexcept>

namespace native {

void require_same(Heads a, Heads b) {
  if (a.count != b.count || a.width != b.width) {
    throw std::invalid_argument("the cache was not written by a layer with these heads");
  }
}

void KeysValues::reserve(Heads heads, Size length) {
  if (capacity_ > 0) require_same(heads_, heads);
  heads_ = heads;
  if (length > capacity_) *this = start(length_, std::max(length, capacity_ * 3 / 2));
  length_ = std::max(length_, length);
}

KeysValues KeysValues::start(Size length, Size room) const {
  if (length > length_) throw std::invalid_argument("the cache was not written that far");
  KeysValues copy;
  copy.heads_ = heads_;
  copy.length_ = length;
  copy.capacity_ = round_up(std::max(length, room), kStrip);
  copy.keys_.resize(heads_.count * copy.key_lines());
  copy.values_.resize(heads_.count * value_panels() * copy.capacity_);
  if (length == 0) return copy;
  // Keys are copied in whole panels. The score of a place that is hidden is never read.
  const Size lines = ceil_div(length, kLanes) * key_panel_lines();
  for (Size head = 0; head < heads_.count; ++head) {
    std::copy_n(&keys_[head * key_lines()], lines, &copy.keys_[head * copy.key_lines()]);
  }
  for (Size panel = 0; panel < heads_.count * value_panels(); ++panel) {
    std::copy_n(&values_[panel * capacity_], length, &copy.values_[panel * copy.capacity_]);
  }
  return copy;
}

Cache Cache::start(Size length, Size room) const {
  Cache copy;
  for (const KeysValues& layer : layers) copy.layers.push_back(layer.start(length, room));
  return copy;
}

void KeysValues::write(Size head, Size place, const float* key, const float* value) {
  Line* panel = &keys_[head * key_lines() + place / kLanes * key_panel_lines()];
  for (Size k = 0; k < heads_.width; ++k) panel[k].lanes[place % kLanes] = key[k];
  pack_row(value, heads_.width, &values_[head * value_panels() * capacity_ + place], capacity_);
}

Tile KeysValues::keys(Size head) const {
  Tile tile;
  tile.weights = unstriped(tile.type, &keys_[head * key_lines()], key_panel_lines());
  tile.chunks = ceil_div(heads_.width, kLanes);
  std::fill_n(tile.ahead, kStripes, key_lines());
  return tile;
}

Tile KeysValues::values(Size head, Size first_place, Size places) const {
  Tile tile;
  tile.weights =
      unstriped(tile.type, &values_[head * value_panels() * capacity_ + first_place], capacity_);
  tile.chunks = ceil_div(places - first_place, kLanes);
  std::fill_n(tile.ahead, kStripes, value_panels() * capacity_);
  return tile;
}

}  // namespace native
