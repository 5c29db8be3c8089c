"""How each model is trained: its batches, losses, presets and export."""
