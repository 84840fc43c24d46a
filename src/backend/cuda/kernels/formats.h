// One unpacker for each format, which all kernels share. own_word() and shared_byte() take a lane's
// words from a step of a stored row, and octet() reads them. These are the floats, and the formats
// with blocks of 32.

namespace kogia::cuda::kernels {

// Undoes the CPU's order_signs.
KOGIA_DEVICE Word stored_signs(Word word) {
  Word signs = 0;
  KOGIA_UNROLL_NONE
  for (int j = 0; j < 7; ++j) {
    const Word of_groups = word >> (j % 4 * 8 + j / 4 * 4) & 15;
    signs |= (of_groups * 0x41041 & 0x204081) << j;  // bit g goes to 7g
  }
  return signs | (word & 0xF0000000);
}

// Zeros follow the row's end. In the CPU's panels, `lanes` rows take turns at each word of a block,
// and then at its short field. Each block is there for two such sets of rows. This reads what
// interleave() in cpu/kernels/generic/interleave.h writes, and must change with it.
struct StoredStep {
  const std::byte* data;
  int bytes;
  bool neighbours;
  int lanes;  // 0 for plain rows
  int lane;
  int block_bytes;
  Format format;

  [[nodiscard]] KOGIA_DEVICE Word operator[](int at) const {
    if (at >= bytes) return 0;
    if (lanes == 0) return static_cast<Word>(data[at]);
    const int short_bytes = block_bytes % 4;
    const int word_bytes = block_bytes - short_bytes;
    const bool short_first = format != Format::q3_k && format != Format::q6_k;
    const int i = (at + (short_first ? word_bytes : 0)) % block_bytes;
    const std::byte* const field = data + at / block_bytes * 2 * lanes * block_bytes +
                                   i / 4 * 4 * lanes + lane * (i < word_bytes ? 4 : short_bytes);
    if (format == Format::iq2_xxs ? i / 4 % 2 == 1 : format == Format::iq3_xxs && i / 32 == 2)
      return stored_signs(element<Word>(field, 0)) >> i % 4 * 8 & 255;
    return static_cast<Word>(field[i % 4]);
  }
  // offset(b) is where the word's byte b lies.
  template <class Offset>
  [[nodiscard]] KOGIA_DEVICE Word word(const Offset& offset) const {
    Word word = 0;
    KOGIA_UNROLL_ALL
    for (int b = 0; b < 4; ++b) word |= (*this)[offset(b)] << 8 * b;
    return word;
  }
  // Word i of lane t's share of a field, in which the four lanes take turns at `run` bytes.
  [[nodiscard]] KOGIA_DEVICE Word share(int start, int run, int t, int i) const {
    return word(
        [=](int b) { return start + ((4 * i + b) / run * 4 + t) * run + (4 * i + b) % run; });
  }
  // Of 16 bytes, whose byte j has values j and j + 16.
  [[nodiscard]] KOGIA_DEVICE Word nibble(int start, int col) const {
    return (neighbours ? (*this)[start + col / 2] >> col % 2 * 4
                       : (*this)[start + col % 16] >> col / 16 * 4) &
           15;
  }
  // Octet t of those, with values j and j + 4 in byte j.
  [[nodiscard]] KOGIA_DEVICE Word nibbles(int start, int t) const {
    Word word = 0;
    KOGIA_UNROLL_4
    for (int j = 0; j < 8; ++j) word |= nibble(start, 8 * t + j) << (j % 4 * 8 + j / 4 * 4);
    return word;
  }
};

// Eight weights: (code · unit + middle) · scale − min, with the format's unit and middle. The codes
// are exact pairs of F16.
struct Octet {
  Word codes[4];
  float scale;
  float min = 0;
};

// An unpacker's octet() takes a row that has own(i), shared(i), the lane's t and a codebook, in
// whose place NVFP4 has its factor.
template <Format of>
struct Unpacker {
  static constexpr Format format = of;
  static constexpr int step_cols = step_shape(of).cols;
  static constexpr int own_words = step_shape(of).own_words;
  static constexpr int shared_words = step_shape(of).shared_words;
  static constexpr int bytes = step_bytes(step_shape(of));
  static constexpr int block_bytes = static_cast<int>(panel_block_bytes(of));
  static constexpr int scale_cols = chunk_cols;  // that share a scale
  // Formats with a min have centred codes, so that float16 rounds no large terms that cancel.
  static constexpr int middle = 0;
  static constexpr float unit = 1;
  static constexpr int top = top_exponent;  // of the largest weight, on the tensor cores

  KOGIA_DEVICE static int shared_byte(int i) { return i; }
};

// `width` bits of the shared words. `more` moves them by what depends on the lane, within one word.
template <class Row>
KOGIA_DEVICE Word shared_bits(const Row& row, int position, int width, int more = 0) {
  return row.shared(position / 32) >> (position % 32 + more) & ((1U << width) - 1);
}

template <class Row>
KOGIA_DEVICE float shared_f16(const Row& row, int index) {
  return from_f16(row.shared(index / 2) >> index % 2 * 16);
}

constexpr Word each_byte = 0x01010101;

// Two of a word's bytes, less `bias`, as F16: 0x64 above a byte makes it 1024 more.
KOGIA_DEVICE Word byte_pair(Word bytes, int low, int high, Word bias) {
  const Word biased = pick_bytes(bytes, 0x64 * each_byte, 0x4040 + low + (high << 8));
  return fma_f16(biased, 0x3C003C00, (0xE400 + bias) * 0x10001);
}

// From a byte for each value.
KOGIA_DEVICE Octet from_bytes(Word first, Word last, Word bias, float scale) {
  return {{byte_pair(first, 0, 1, bias), byte_pair(first, 2, 3, bias), byte_pair(last, 0, 1, bias),
           byte_pair(last, 2, 3, bias)},
          scale};
}

KOGIA_DEVICE Octet with_min(Word first, Word last, Word middle, float scale, float min) {
  Octet octet = from_bytes(first, last, middle, scale);
  octet.min = min;
  return octet;
}

// What its centred codes leave to add.
template <class Type>
KOGIA_DEVICE float offset_of(const Octet& octet) {
  return Type::middle != 0 ? fmaf(Type::middle, octet.scale, -octet.min) : 0;
}

// lookup(nibbles) gives a byte for each of the low four. Values j and j + 4 are in byte j of
// `nibbles`.
template <class Lookup>
KOGIA_DEVICE Octet looked_up(Word nibbles, Word bias, float scale, const Lookup& lookup) {
  const Word low = lookup(nibbles);
  const Word high = lookup(nibbles >> 16);
  return {{byte_pair(low, 0, 2, bias), byte_pair(high, 0, 2, bias), byte_pair(low, 1, 3, bias),
           byte_pair(high, 1, 3, bias)},
          scale};
}

// Four levels from `first` on, a byte each.
template <std::size_t count>
constexpr Word level_bytes(const std::array<int, count>& levels, std::size_t first, int bias = 0,
                           int factor = 1) {
  Word word = 0;
  for (std::size_t i = first; i < count && i < first + 4; ++i) {
    word |= static_cast<Word>(factor * levels[i] + bias) << 8 * (i - first);
  }
  return word;
}

// These have value() in the place of octet().
template <Format of>
struct Floats : Unpacker<of> {
  KOGIA_DEVICE static Word own_word(const StoredStep& step, int t, int i) {
    return step.share(0, 4 * Unpacker<of>::own_words, t, i);
  }
  template <class Row>
  KOGIA_DEVICE static float value(const Row& row, int i) {
    if constexpr (of == Format::f32) return float_of(row.own(i));
    if constexpr (of == Format::f16) return from_f16(row.own(i / 2) >> i % 2 * 16);
    if constexpr (of == Format::bf16) return float_of(row.own(i / 2) >> i % 2 * 16 << 16);
  }
};
using F32 = Floats<Format::f32>;
using F16 = Floats<Format::f16>;
using Bf16 = Floats<Format::bf16>;

// E4M3's bits, in F16's places, are its value times 2⁻⁸, subnormals included. One pair of a word
// lies in those places, and the other in the rest. The shared words are the chunks' scales.
struct Fp8 : Unpacker<Format::fp8> {
  static constexpr float unit = 256;
  static constexpr float largest_code = 1.875F;

  KOGIA_DEVICE static Word own_word(const StoredStep& step, int t, int i) {
    const Word codes = step.share(0, 8, t, i);
    const Word first = pick_bytes(codes, 0, 0x4140);
    const Word second = pick_bytes(codes, 0, 0x4342);
    return (first & 0x800080) << 8 | ((first & 0x7F007F) | (second & 0x800080)) << 7 |
           (second & 0x7F007F);
  }
  KOGIA_DEVICE static Word pair(Word word, int which) {
    return which == 0 ? word & 0xBF80BF80 : (word << 1 & 0x80008000) | (word << 7 & 0x3F803F80);
  }
  template <class Row>
  KOGIA_DEVICE static Octet octet(const Row& row, int chunk) {
    const Word low = row.own(2 * chunk);
    const Word high = row.own(2 * chunk + 1);
    return {{pair(low, 0), pair(low, 1), pair(high, 0), pair(high, 1)},
            float_of(row.shared(chunk))};
  }
};

// E2M1's bits, in F16's places, are its value times 2⁻¹⁴. Pair p has its sizes from bit 9 − 3p of a
// word's halves, and its signs at bit 15, 12, 14 or 13. A product moves both at once.
template <Format of>
struct E2m1 : Unpacker<of> {
  static constexpr int head = Unpacker<of>::block_bytes - 16;
  static constexpr float unit = 0x1p14F;
  static constexpr float largest_code = 6 / unit;
  static constexpr int top = 2;  // so that the scale fits

  KOGIA_DEVICE static Word own_word(const StoredStep& step, int t, int i) {
    Word word = 0;
    KOGIA_UNROLL_4
    for (int j = 0; j < 8; ++j) {
      const Word code = step.nibble((head + 16) * i + head, 8 * t + j);
      word |= ((code & 7) << (9 - j / 2 * 3) | code >> 3 << (0xDECF >> j / 2 * 4 & 15))
              << j % 2 * 16;
    }
    return word;
  }
  KOGIA_DEVICE static int shared_byte(int i) { return i / head * (head + 16) + i % head; }
  KOGIA_DEVICE static Octet of_word(Word word, float scale) {
    constexpr Word mask = 0x8E008E00;
    return {{word & mask, word << 3 & mask, (word & 0x40384038) * 66 & mask,
             (word & 0x20072007) * 516 & mask},
            scale};
  }
};

struct Mxfp4 : E2m1<Format::mxfp4> {
  template <class Row>
  KOGIA_DEVICE static Octet octet(const Row& row, int chunk) {
    return of_word(row.own(chunk), float_of(shared_bits(row, 8 * chunk, 8) << 23));
  }
};

// Its scales go through F16 as FP8's codes do, and only NaN carries into the exponent's top bit.
struct Nvfp4 : E2m1<Format::nvfp4> {
  static constexpr int scale_cols = nvfp4_block;

  template <class Row>
  KOGIA_DEVICE static Octet octet(const Row& row, int chunk) {
    const Word code = shared_bits(row, 16 * chunk, 8, row.t / 2 * 8);
    const Word bits = (code << 7) + ((code & 0x80) << 7);
    const float factor = float_of(static_cast<Word>(*global(row.codebook)));
    return of_word(row.own(chunk), from_f16(bits | ((bits + 0x80) & 0x4000)) * Fp8::unit * factor);
  }
};

struct Q8_0 : Unpacker<Format::q8_0> {
  static constexpr float largest_code = 128;

  KOGIA_DEVICE static Word own_word(const StoredStep& step, int t, int i) {
    return step.share(i / 2 * 34 + 2, 8, t, i % 2) ^ 128 * each_byte;
  }
  KOGIA_DEVICE static int shared_byte(int i) { return i / 2 * 34 + i % 2; }
  template <class Row>
  KOGIA_DEVICE static Octet octet(const Row& row, int chunk) {
    return from_bytes(row.own(2 * chunk), row.own(2 * chunk + 1), 128, shared_f16(row, chunk));
  }
};

// A block is a scale, perhaps an offset, perhaps a word of fifth bits, and 16 bytes of nibbles.
template <Format of, bool offset, bool fifth_bits>
struct Nibbles : Unpacker<of> {
  static constexpr int middle = !offset ? 0 : fifth_bits ? 16 : 8;
  static constexpr int head = 2 + 2 * offset + 4 * fifth_bits;
  static constexpr float largest_code = fifth_bits ? 16 : 8;

  KOGIA_DEVICE static Word own_word(const StoredStep& step, int t, int i) {
    return step.nibbles(i * (head + 16) + head, t);
  }
  // The four blocks' floats, and then their fifth bits.
  KOGIA_DEVICE static int shared_byte(int i) {
    constexpr int floats = 2 + 2 * offset;
    if (i < 4 * floats) return i / floats * (head + 16) + i % floats;
    return (i / 4 - floats) * (head + 16) + floats + i % 4;
  }
  template <class Row>
  KOGIA_DEVICE static Octet octet(const Row& row, int chunk) {
    Word codes[2];
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 2; ++i) {
      codes[i] = row.own(chunk) >> 4 * i & 15 * each_byte;
      if constexpr (fifth_bits) {
        const Word bits = shared_bits(row, 32 * (2 + 2 * offset + chunk) + 4 * i, 4, 8 * row.t);
        codes[i] |= bits * 0x02040810 & 16 * each_byte;
      }
    }
    if constexpr (offset) {
      return with_min(codes[0], codes[1], middle, shared_f16(row, 2 * chunk),
                      -shared_f16(row, 2 * chunk + 1));
    } else if constexpr (of == Format::int4) {
      return from_bytes(codes[0], codes[1], 8, float_of(shared_bits(row, 16 * chunk, 16) << 16));
    } else {
      return from_bytes(codes[0], codes[1], fifth_bits ? 16 : 8, shared_f16(row, chunk));
    }
  }
};
using Int4 = Nibbles<Format::int4, false, false>;  // with a BF16 scale
using Q4_0 = Nibbles<Format::q4_0, false, false>;
using Q4_1 = Nibbles<Format::q4_1, true, false>;
using Q5_0 = Nibbles<Format::q5_0, false, true>;
using Q5_1 = Nibbles<Format::q5_1, true, true>;

struct Iq4Nl : Nibbles<Format::iq4_nl, false, false> {
  static constexpr float largest_code = 127;
  template <int first>
  static constexpr Word levels = level_bytes(iq4_levels, first, 128);

  KOGIA_DEVICE static Octet of_nibbles(Word nibbles, float scale) {
    return looked_up(nibbles, 128, scale, [](Word four) {
      return pick_bytes(pick_bytes(levels<0>, levels<4>, four),
                        pick_bytes(levels<8>, levels<12>, four), 0x3210 | (four >> 1 & 0x4444));
    });
  }
  template <class Row>
  KOGIA_DEVICE static Octet octet(const Row& row, int chunk) {
    return of_nibbles(row.own(chunk), shared_f16(row, chunk));
  }
};

}  // namespace kogia::cuda::kernels
