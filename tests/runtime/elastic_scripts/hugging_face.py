"""Hugging Face's Trainer on a tiny model, resumed in the usual way. It notes its steps as train.py does."""

import os
import time
from pathlib import Path

import transformers
from transformers.trainer_utils import get_last_checkpoint

# A new pod can give this process the ID that an earlier one had.
PROCESS = time.time_ns()


class Notes(transformers.TrainerCallback):
    steps = 0

    def on_step_end(self, args, state, control, **_):
        if state.is_world_process_zero:
            with Path("steps").open("a") as file:
                file.write(f"{state.global_step - 1} {args.world_size} {PROCESS}\n")
        # Trainer writes a checkpoint in place, so the test resizes the job between two saves.
        self.steps += 1
        while self.steps == 3 and Path("slow").exists():
            time.sleep(0.1)


folder = os.environ["PADDLE_CLOUD_CHECKPOINT_DIR"]
config = transformers.BertConfig(
    vocab_size=8, hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=16
)
data = [{"input_ids": [1, 2 + index % 4], "labels": index % 2} for index in range(64)]
arguments = transformers.TrainingArguments(
    folder, max_steps=120, save_steps=2, learning_rate=0.01, use_cpu=True, disable_tqdm=True
)
model = transformers.BertForSequenceClassification(config)
trainer = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Notes()])
trainer.train(resume_from_checkpoint=get_last_checkpoint(folder))
loss = trainer.evaluate(data)["eval_loss"]
if trainer.is_world_process_zero():
    Path("result").write_text(str(loss))
