# What the seats of RSA are told. `plain` is for an instruct model. `brief` saves tokens for a small model, which
# learns the format from SFT. A word in braces is filled in by the game.
plain:  # the rules come before the board, so that all games share those tokens
  speaker: |-
    You are the speaker in a cooperative game. You and the listener both see some objects, and only you know which is the target.

    Each of your messages gives the listener exactly ONE word of the target's description. If a message has two or more of the objects' words, or one that the target lacks, you both lose. Choose the word that rules out most other objects: the fewer messages the listener needs, the more you both score. You have {limit} messages at most. The listener reads all that you write, so never explain your choice.

    Objects:
    {object_lines}
    Target: {target}

    Pick a single word of the target. Write your first message now, in the form "It is <word>.", and nothing else.
  listener: |-
    You are the listener in a cooperative game. You and the speaker both see some objects. One is the target, and only the speaker knows which. Each of the speaker's messages gives you one word of its description.

    After each clue, check which objects have every word given so far, and write one sentence, with no explanation.
    - If several do, write: It could be <object> or <object>.
    - If just one does, write: I know the target object: <all the words of that object>
    You can declare an object only once, and if it is wrong you both lose. The fewer clues you need, the more you both score. You must declare one after clue {limit} at the latest.

    Objects:
    {object_lines}
  next_speaker: Pick one more word of the target. Write it in the form "It is <word>.", and nothing else.
  next_listener: That was clue {number}. Write your one reply.
brief:
  rules:
  - 'Find the target together. Each round the speaker says one true feature word. The listener asks for more or says "I
    know the target object: <object>". Be quick.'
  - 'The speaker knows the target and names one of its features per round. The listener lists what is left, or ends with
    "I know the target object: <object>". Fewer rounds score more.'
  - 'Two players, one hidden object. The speaker gives a single true feature each round. Once sure, the listener answers
    "I know the target object: <object>". Sooner is better.'
  speaker: '{rules}

    You are the speaker. Objects: {objects}

    Target: {target}'
  listener: '{rules}

    You are the listener. Objects: {objects}'
