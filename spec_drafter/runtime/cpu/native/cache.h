// The keys and values that attention keeps of a sequence.
#pragma once

#include "linear.h"

namespace native {

struct Heads {
  Size count = 0;
  Size width = 0;

  Size inner_width() const { return count * width; }
};

// Throws if a cache is used by a layer whose heads differ from those that wrote it.
void require_same(Heads a, Heads b);

// One layer's keys and values for one sequence. Both are laid out as packed weights, so attention
// is two of the products that linear layers use: the keys' outputs are places, and the values'
// inputs are. Unwritten places hold zeros.
class KeysValues {
 public:
  Heads heads() const { return heads_; }
  Size length() const { return length_; }

  // Makes room for `length` places, and keeps what is there.
  void reserve(Heads heads, Size length);
  // A copy of the first `length` places, with room for `room`.
  KeysValues start(Size length, Size room) const;
  void write(Size head, Size place, const float* key, const float* value);

  // A tile over one head, which lacks only its inputs and outputs. It fetches the next head, since
  // a head is too short for the processor to notice a stream.
  Tile keys(Size head) const;
  Tile values(Size head, Size first_place, Size places) const;

 private:
  Size key_panel_lines() const { return round_up(heads_.width, kLanes); }
  Size key_lines() const { return capacity_ / kLanes * key_panel_lines(); }
  Size value_panels() const { return round_up(heads_.width, kStrip) / kLanes; }

  Heads heads_;
  Size length_ = 0;
  Size capacity_ = 0;
  std::vector<Line> keys_;    // [heads, capacity / 16, head width]
  std::vector<Line> values_;  // [heads, head width / 16, capacity]
};

// What a stack keeps of one sequence, or of one source, by the depth of the layer.
struct Cache {
  std::vector<KeysValues> layers;

  KeysValues& at(Size depth) { return room_in(layers, depth + 1)[depth]; }
  Cache start(Size length, Size room) const;
};

}  // namespace native
