"""The search tokenizer: wav2tok 2.0, after a stage of distillation."""
