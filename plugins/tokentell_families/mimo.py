"""MiMo V2.5 and Pro. The template lies in tokenizer_config.json, and Pro's is another one."""

from tokentell.plugin import Family, FastTokenizer, Model, ModelFiles, Quirks, Tokenizer


class MiMo(Family):
    quirks = Quirks(turn_start="<|im_start|>assistant", looks_ahead_for=("user",))
    models = (
        Model(
            "MiMo-V2.5-Pro-W8A16",
            "XiaomiMiMo/MiMo-V2.5-Pro",
            "98e90df48208087a2eb974866a736a20f8122d2a",
            files={
                "tokenizer.json": "cdd40b08814d626d2ab1eb36c7ca66521a96bce4d478cf1375a4d45fe03e1cf9",
                "tokenizer_config.json": None,
            },
            context_window=1_048_576,
        ),
        Model(
            "MiMo-V2.5-W8A16",
            "XiaomiMiMo/MiMo-V2.5",
            "63651580ca774f8504f676040460aed3e1244ac1",
            files={
                "tokenizer.json": None,
                "tokenizer_config.json": "fd34b805f75a890a5c123d79a2982bbe240b3b6efb156d22401bd619484d9bd2",
            },
            context_window=1_048_576,
            vision=True,
            options={"enable_thinking": (True, False), "keep_all_reasoning": (True, False)},
        ),
    )

    def tokenizer(self, files: ModelFiles) -> Tokenizer:
        return files.shared(FastTokenizer, "tokenizer.json")  # it lists every added token itself
