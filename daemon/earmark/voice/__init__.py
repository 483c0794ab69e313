"""Speech, gender, age and speaker, from the recurrent model."""
