db_password: correct-horse
