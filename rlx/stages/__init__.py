"""The commands, and what they share: composing a job, finding its run folder, and the loop that learners run in."""
