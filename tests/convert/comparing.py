"""Runs a converted repository as a client does, beside the model of transformers that it was made from."""

import copy
import inspect

import numpy as np
import onnx
import onnxruntime
import torch
from harness import relative_error

# Decoders get a prompt, single tokens, and then several at once.
CHUNKS = (6, 1, 1, 3)


def on_cpu(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(str(path), options)
    names = [value.name for value in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


class Part:
    """One file. It ignores the values that it does not take, and starts with an empty cache."""

    def __init__(self, path, runtime):
        self.run, self.cache = runtime(path), {}
        self.inputs = {
            value.name: value.type.tensor_type for value in onnx.load(path, load_external_data=False).graph.input
        }

    def __call__(self, batch=None, **values):
        feed = {name: np.asarray(value) for name, value in (self.cache | values).items() if name in self.inputs}
        for name in self.inputs.keys() - feed.keys():
            _, heads, _, width = (axis.dim_value for axis in self.inputs[name].shape.dim)
            kind = onnx.helper.tensor_dtype_to_np_dtype(self.inputs[name].elem_type)
            feed[name] = np.zeros((batch, heads, 0, width), kind)
        outputs = self.run(feed)
        self.cache |= {
            name.replace("present", "past_key_values"): value
            for name, value in outputs.items()
            if name.startswith("present") and value.size
        }
        return outputs


def largest_error(got, wanted):
    """The largest difference, as a share of the largest value."""
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    assert got.shape == wanted.shape, f"shape {got.shape}, not {wanted.shape}"
    assert np.isfinite(got).all()
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


class Comparison:
    """`errors()` gives one for each output of each part whose name ends with `suffix`.

    Float models are held to their largest error, and variants to their relative L2 error.
    """

    def __init__(self, model, folder, suffix="", runtime=on_cpu, chunks=CHUNKS, length=13):
        self.model, self.config, self.folder = copy.deepcopy(model), model.config, folder / "onnx"
        self.suffix, self.runtime, self.chunks, self.length = suffix, runtime, chunks, length
        self.generator, self.found = torch.Generator().manual_seed(1), {}

    @torch.no_grad()
    def errors(self):
        if self.config.model_type in ("clip", "siglip"):
            self.towers()
        elif self.has("decoder_model_merged") and not self.has("model"):
            self.encoder_decoder()
        elif type(self.model).__name__.endswith(("CausalLM", "LMHeadModel")):
            self.generator_of_text()
        else:
            self.one_pass()
        assert self.found
        return self.found

    def has(self, name):
        return (self.folder / f"{name}{self.suffix}.onnx").exists()

    def part(self, name):
        return Part(self.folder / f"{name}{self.suffix}.onnx", self.runtime)

    def note(self, name, got, wanted):
        measure = relative_error if self.suffix else largest_error
        self.found[name] = max(self.found.get(name, 0), measure(got, wanted))

    def text(self, config, length, side):
        """Three rows, of which two are padded. Each ends with the end of text."""
        ids = torch.randint(4, config.vocab_size - 2, (3, length), generator=self.generator)
        mask = (torch.arange(length) >= torch.tensor([[0], [2], [4]])).long()
        mask = mask if side == "left" else mask.flip(1)
        if (
            isinstance(end := getattr(config, "eos_token_id", None), int)
            and side == "right"
            and end < config.vocab_size
        ):
            ids[torch.arange(3), mask.sum(1) - 1] = end
        return ids.where(mask.bool(), getattr(config, "pad_token_id", None) or 0), mask

    def pixels(self, config):
        side, step = config.image_size, config.patch_size
        size = (side - step, side + 2 * step) if config.model_type == "dinov2" else (side, side)
        return torch.randn(2, 3, *size, generator=self.generator)

    def one_pass(self):
        part = self.part("model")
        for side in ("left", "right") if "input_ids" in part.inputs else ("none",):
            if side == "none":
                values = {"pixel_values": self.pixels(self.config)}
            elif side == "left" and "Classification" in type(self.model).__name__:
                continue  # Its first token, which it classifies, would be padding.
            else:
                ids, mask = self.text(self.config, self.length, side)
                values = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
                values["position_ids"] = (mask.cumsum(1) - 1).clamp(0)
            values = {name: value for name, value in values.items() if name in part.inputs}
            wanted = self.model(**values)
            for name, got in part(**values).items():
                if name != "sentence_embedding":
                    kept = mask.numpy() > 0 if side != "none" and got.shape[:2] == mask.shape else ...
                    self.note(name, got[kept], wanted[name].numpy()[kept])

    def towers(self):
        ids, mask = self.text(self.config.text_config, self.length, "right")
        pixels, both = self.pixels(self.config.vision_config), self.part("model")
        values = {"input_ids": ids, "attention_mask": mask, "pixel_values": pixels}
        wanted = self.model(**{name: value for name, value in values.items() if name in both.inputs})
        for name, got in both(**values).items():
            self.note(name, got, wanted[name])
        halves = {"text_model": self.model.text_model(ids), "vision_model": self.model.vision_model(pixels)}
        for half, results in halves.items():
            for name, got in self.part(half)(**values).items():
                projection = {"text_embeds": "text_projection", "image_embeds": "visual_projection"}.get(name)
                wanted = getattr(self.model, projection)(results.pooler_output) if projection else results[name]
                self.note(f"{half} {name}", got, wanted)

    def stepping(self):
        """The columns of each run, and a function that runs transformers through its own cache."""
        ends = np.cumsum(self.chunks)
        keyword = "cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values"
        state = {}

        def advance(**values):
            results = self.model(**values, **state, use_cache=True)
            state[keyword] = results[keyword]
            return results

        return [slice(end - count, end) for count, end in zip(self.chunks, ends, strict=True)], advance

    def generator_of_text(self):
        ids, mask = self.text(self.config, sum(self.chunks), "left")
        positions = (mask.cumsum(1) - 1).clamp(0)
        parts = {name: self.part(name) for name in ("model", "decoder_model_merged") if self.has(name)}
        columns, advance = self.stepping()
        for new in columns:
            values = {
                "input_ids": ids[:, new],
                "attention_mask": mask[:, : new.stop],
                "position_ids": positions[:, new],
            }
            wanted, kept = advance(**values).logits.numpy(), mask[:, new].numpy() > 0
            for name, part in parts.items():
                self.note(name, part(3, use_cache_branch=[new.start > 0], **values)["logits"][kept], wanted[kept])

    def encoder_decoder(self):
        kind, config = self.config.model_type, self.config
        if kind == "whisper":
            shape = (2, config.num_mel_bins, 2 * config.max_source_positions)
            source = {"input_features": torch.randn(shape, generator=self.generator)}
        elif kind == "vision-encoder-decoder":
            source = {"pixel_values": self.pixels(config.encoder)}
        else:
            ids, mask = self.text(config.text_encoder if kind == "musicgen" else config, self.length, "right")
            source = {"input_ids": ids, "attention_mask": mask}
        hidden = self.part("text_encoder" if kind == "musicgen" else "encoder_model")(**source)["last_hidden_state"]
        context = {"encoder_hidden_states": hidden, "encoder_attention_mask": source.get("attention_mask")}
        own = getattr(config, "decoder", config)
        rows = len(hidden) * getattr(own, "num_codebooks", 1)
        tokens = torch.randint(own.vocab_size, (rows, sum(self.chunks)), generator=self.generator)
        wanted = self.model(**source, decoder_input_ids=tokens, output_attentions=kind == "whisper")
        decoder = self.part("decoder_model_merged")
        for new in self.stepping()[0]:
            got = decoder(len(hidden), input_ids=tokens[:, new], use_cache_branch=[new.start > 0], **context)
            self.note("logits", got["logits"], wanted.logits[:, new])
            for layer, weights in enumerate(wanted.cross_attentions if kind == "whisper" else ()):
                self.note("cross_attentions", got[f"cross_attentions.{layer}"], weights[:, :, new])
        if kind == "musicgen":
            self.codec(tokens.reshape(1, len(hidden), own.num_codebooks, -1))

    def codec(self, codes):
        codec = self.model.audio_encoder
        self.note(
            "audio_values",
            self.part("encodec_decode")(audio_codes=codes)["audio_values"],
            codec.decode(codes, [None])[0],
        )
        if self.has("encodec_encoder"):
            sound = torch.randn(2, 1, 1234, generator=self.generator)
            self.note(
                "audio_codes", self.part("encodec_encoder")(input_values=sound)["audio_codes"], codec.encode(sound)[0]
            )
