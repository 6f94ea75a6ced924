"""Private: the functions on plain files and stores that `splitgate` exports."""
