def judge(state):
    return "deny" if "erase" in str(state) else "allow"
